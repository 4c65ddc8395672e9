package initd

import (
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/backend"
	"sbx/internal/linux/confine"
	"sbx/internal/linux/gate"
	"sbx/internal/linux/repos"
	"sbx/internal/reserve"
)

// startGate serves the filter's notifications. outputs are the command's standard output and error.
func (s *sandbox) startGate(outputs []int) (err error) {
	s.repos = &repos.Judge{
		Rules: s.rules, Watch: s.Gate.WatchRepos, Mounted: s.Gate.GitConfigs, Mark: gate.NewMarker(s.journals),
		SafeRemote: func(checkout, path string) bool {
			return !slices.ContainsFunc(append(slices.Clip(s.Gate.Checkouts), checkout), func(from string) bool { return !s.Sweep.SafeRemote(from, path) })
		},
		Touching: func(dir string) { reserve.MarkTouched(s.journal, dir) },
	}
	config := gate.Config{
		Rules: s.rules, Judge: s.repos, Temp: s.Gate.Temp, Pinned: map[string]bool{}, Shared: s.journals,
		Broker: s.Mode.Filter.Sockets == confine.SocketsBrokered, Sockets: s.Sockets, Repeats: s.Mode.Repeats,
		Report: func(r gate.Refusal) { s.launcher.tellRefusal(backend.Refusal(r)) },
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
		config.Open = s.openPlaces()
	}
	if s.mounts != nil {
		config.Mounts = s.mounts
	}
	s.gate, err = gate.Start(s.listener, config)
	return err
}

// disarm sweeps what the gate has noted.
func (s *sandbox) disarm() {
	s.gate.Close()
	for _, notice := range s.Sweep.RunHeld(s.repos.Held(), s.openPlaces()) {
		s.launcher.tell(backend.Report{Notice: &notice})
	}
}
