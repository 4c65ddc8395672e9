package integration

import (
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkInspectedBody passes 1 GiB each way with a token masked, beside the
// same through a plain tunnel. It reports the launcher's peak memory too.
func BenchmarkInspectedBody(b *testing.B) {
	const blocks, maxMemory = 1024, 50e6
	block := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	w := newWorld(b)
	w.write("block", string(block))
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); r.Method == http.MethodPut && n != blocks<<20 {
			w.WriteHeader(http.StatusBadRequest)
		}
		for i := 0; r.Method == http.MethodGet && i < blocks; i++ {
			_, _ = w.Write(block)
		}
	}))
	measure := func(code string, flags []string) (seconds, memory float64) {
		start := time.Now()
		j := w.start(code+" && echo ready && cat", flags...)
		seconds = time.Since(start).Seconds()
		status, err := os.ReadFile("/proc/" + strconv.Itoa(j.Process.Pid) + "/status")
		must(b, err)
		j.finish().ok()
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		kib, err := strconv.ParseFloat(strings.Fields(peak)[0], 64)
		must(b, err)
		return seconds, kib * 1024
	}
	for _, c := range [][2]string{
		{"down", "curl -fsS -o /dev/null " + site.url},
		{"up", "yes block | head -n " + strconv.Itoa(blocks) + " | xargs cat | curl -fsS -T - " + site.url},
	} {
		b.Run(c[0], func(b *testing.B) {
			var tunnelled, inspected, peak float64
			for b.Loop() {
				plain, _ := measure(c[1], allow("allowed.test"))
				masked, memory := measure(c[1], w.masking("", ""))
				tunnelled, inspected, peak = tunnelled+plain, inspected+masked, max(peak, memory)
			}
			b.ReportMetric(float64(b.N*blocks)/tunnelled, "tunnel-MiB/s")
			b.ReportMetric(float64(b.N*blocks)/inspected, "inspected-MiB/s")
			b.ReportMetric(tunnelled/inspected, "inspected/tunnel")
			b.ReportMetric(peak/1e6, "peak-MB")
			if peak > maxMemory {
				b.Errorf("the launcher took %.0f MB", peak/1e6)
			}
		})
	}
}
