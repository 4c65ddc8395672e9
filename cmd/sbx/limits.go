package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx"
)

// limitFlags declares the flags that bound a run or pass things in. They set cmd's fields.
func limitFlags(flags *pflag.FlagSet, cmd *sbx.Cmd) {
	flags.Func("publish", "offer the sandbox's `port` on the host's loopback", func(s string) error {
		port, err := strconv.ParseUint(s, 10, 16)
		if err != nil || port == 0 {
			return errors.New("a port is 1 to 65535")
		}
		cmd.Publish = append(cmd.Publish, uint16(port))
		return nil
	})
	flags.StringArrayVar(&cmd.Devices, "device", nil, "pass in the device at `path`, such as /dev/dri")
	flags.Func("timeout", "end the command after this `time`, such as 30 or 5m, with exit status 124", func(s string) (err error) {
		if _, err := strconv.ParseFloat(s, 64); err == nil {
			s += "s"
		}
		if cmd.Timeout, err = time.ParseDuration(s); err != nil || cmd.Timeout <= 0 {
			return errors.New("want a time such as 30, 90s or 1h30m")
		}
		return nil
	})
	flags.Func("max-memory", "limit all its processes together to this `size`, such as 512M", func(s string) (err error) {
		cmd.MaxMemory, err = parseSize(s)
		return err
	})
	flags.Func("max-procs", "limit it to `n` processes and threads at a time", func(s string) (err error) {
		if cmd.MaxProcs, err = strconv.Atoi(s); err != nil || cmd.MaxProcs < 1 {
			return errors.New("want a number above 0")
		}
		return nil
	})
}

// parseSize reads K, M, G and T as powers of 1024, however they are spelled.
func parseSize(s string) (int64, error) {
	s = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(s), "B"), "I")
	scale := 1.0
	for i, unit := range []string{"K", "M", "G", "T"} {
		if number, ok := strings.CutSuffix(s, unit); ok {
			s, scale = number, math.Pow(1024, float64(i+1))
			break
		}
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	n *= scale
	if err != nil || math.IsNaN(n) || n < 1<<20 || n > 1<<60 {
		return 0, errors.New("want a size of at least 1M, such as 512M or 1.5G")
	}
	return int64(n), nil
}
