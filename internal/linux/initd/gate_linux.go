package initd

import (
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/gate"
	"sbx/internal/reserve"
)

// startGate serves the filter's notifications. outputs are the command's standard output and error.
func (s *sandbox) startGate(outputs []int) (err error) {
	config := gate.Config{
		Rules: s.rules, Temp: s.Gate.Temp, Pinned: map[string]bool{}, Shared: s.journals,
		Broker: s.Mode.Filter.Sockets == confine.SocketsBrokered, Sockets: s.Sockets, Repeats: s.Mode.Repeats,
		SafeRemote: func(checkout, path string) bool {
			return !slices.ContainsFunc(append(slices.Clip(s.Gate.Checkouts), checkout), func(from string) bool { return !s.Sweep.SafeRemote(from, path) })
		},
		Report:   func(r gate.Refusal) { s.launcher.tellRefusal(backend.Refusal(r)) },
		Touching: func(dir string) { reserve.MarkTouched(s.journal, dir) },
	}
	for _, pin := range s.Gate.Pinned {
		config.Pinned[pin.Path] = true
	}
	for _, fd := range outputs {
		if st := (unix.Stat_t{}); unix.Fstat(fd, &st) == nil {
			config.Streams = append(config.Streams, st)
		}
	}
	if s.Mode.Gated() {
		config.Open, config.GitConfigs, config.WatchRepos = s.openPlaces(), s.Gate.GitConfigs, s.Gate.WatchRepos
	}
	if s.mounts != nil {
		config.Mounts = s.mounts
	}
	s.gate, err = gate.Start(s.listener, config)
	return err
}

// disarm sweeps what the gate has noted.
func (s *sandbox) disarm() {
	for _, notice := range s.Sweep.RunHeld(s.gate.Close(), s.openPlaces()) {
		s.launcher.tell(backend.Report{Notice: &notice})
	}
}
