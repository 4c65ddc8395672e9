package integration

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestGateMatchesTheKernel runs random sequences of calls natively and in the
// sandbox, and wants the same results and the same tree. Where the generator
// keeps off something, its comment says "a known difference" and why.
func TestGateMatchesTheKernel(t *testing.T) {
	t.Parallel()
	need(t, "cc")
	var first, last uint64
	_, err := fmt.Sscanf(cmp.Or(os.Getenv(seedsVar), fmt.Sprint("1-", soakSize(12, 2000))), "%d-%d", &first, &last)
	must(t, err)
	d := newDifferential(t, subject{"sandboxed", []string{sbxPath, "run", "--"}})
	if !d.hasGate() {
		return
	}
	temp := strings.TrimSpace(d.run("printenv TMPDIR").ok().stdout) // where the gate leaves most calls to the kernel
	const perRun, maxFailures = 20, 10
	for ; first <= last && d.failures < maxFailures; first += perRun {
		var batch []sequence
		for seed := first; seed <= min(last, first+perRun-1); seed++ {
			box := d.path(fmt.Sprint(seed))
			if seed%4 == 0 {
				box = filepath.Join(temp, fmt.Sprint(seed))
			}
			batch = append(batch, newSequence(seed, box))
		}
		d.check(batch)
	}
	t.Logf("%d calls, of which %d were repeated after EINTR", d.calls, d.repeated)
	if os.Getenv(seedsVar) != "" {
		return
	}
	for call := range callNumbers {
		if !d.succeeded[call] && (call != "fchmodat2" || d.known[call]) && (call != "openat2" && call != "unshare" || !differs(t)) {
			t.Errorf("no %s succeeded, so the sequences say little about it", call)
		}
	}
}

// A differential compares a subject with the bare kernel.
type differential struct {
	*world
	driver          string
	native, subject subject
	// succeeded are the calls that did so natively, and known those that did not give ENOSYS.
	succeeded, known          map[string]bool
	calls, repeated, failures int
	// reducing is the time spent on that.
	reducing time.Duration
}

func newDifferential(t *testing.T, s subject) *differential {
	w := newWorld(t)
	d := &differential{
		world: w, driver: w.path("~/driver"), native: subject{"native", strings.Fields(withoutPrivilege)}, subject: s,
		succeeded: map[string]bool{}, known: map[string]bool{},
	}
	w.exec(w.command("cc", "-pthread", "-o", d.driver, filepath.Join(scratch, "testdata/differential/driver.c"))).ok()
	return d
}

// A transcript is what one run of a sequence gave: an outcome for each step, and a description of each file.
type transcript struct {
	outcomes []string
	tree     map[string]string
}

func (d *differential) check(batch []sequence) {
	want, again, got := d.play(d.native, batch), d.play(d.native, batch), d.play(d.subject, batch)
	for i, seq := range batch {
		for j, s := range seq.steps() {
			d.calls++
			d.succeeded[s.call] = d.succeeded[s.call] || !strings.HasPrefix(want[i].outcomes[j], "E")
			d.known[s.call] = d.known[s.call] || want[i].outcomes[j] != "ENOSYS"
		}
		if slices.Contains(want[i].outcomes, "unreached") {
			d.t.Fatalf("seed %d hangs natively:\n%s", seq.seed, seq.listing(want[i], slices.Index(want[i].outcomes, "unreached")))
		}
		if at, what := seq.difference(want[i], again[i], "native"); what != "" {
			d.t.Fatalf("seed %d is not deterministic:\n%s%s", seq.seed, seq.listing(want[i], at), what)
		}
		if _, what := seq.difference(want[i], got[i], d.subject.name); what != "" {
			d.failures++
			d.t.Errorf("seed %d (%s=%[1]d-%[1]d) first differs at\n%[3]s\n%s", seq.seed, seedsVar, what, d.reduce(seq, want[i], got[i]))
		}
	}
}

// play runs the sequences, each in an empty box, and removes what they leave.
func (d *differential) play(s subject, batch []sequence) []transcript {
	var input strings.Builder
	for _, seq := range batch {
		must(d.t, errors.Join(os.MkdirAll(seq.box+"/tree", 0o755), os.Mkdir(seq.box+"/side", 0o755), os.Chmod(seq.box, 0o555)))
		input.WriteString(seq.box + "\n")
		for _, step := range seq.steps() {
			input.WriteString(step.wire())
		}
		input.WriteString("\n")
	}
	cmd := d.under(s, d.driver)
	cmd.Stdin = strings.NewReader(input.String())
	output := d.exec(cmd).ok().stdout
	d.repeated += strings.Count(output, "repeated")
	lines := strings.Split(output, "\n")
	var all []transcript
	for _, seq := range batch {
		tr := transcript{tree: map[string]string{}}
		for _, step := range seq.steps() {
			outcome, err := step.outcome(lines[0])
			must(d.t, err)
			tr.outcomes, lines = append(tr.outcomes, outcome), lines[1:]
		}
		parent, err := os.OpenRoot(filepath.Dir(seq.box))
		must(d.t, err)
		lister := treeLister{tr.tree, map[uint64]string{}}
		must(d.t, errors.Join(lister.list(parent, filepath.Base(seq.box), "BOX"), parent.Close(), os.RemoveAll(seq.box)))
		all = append(all, tr)
	}
	return all
}

// A treeLister describes files by path. It opens up their modes as it goes, so it describes each inode once.
type treeLister struct {
	byPath  map[string]string
	byInode map[uint64]string
}

func (l treeLister) list(dir *os.Root, name, path string) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return err
	}
	st := info.Sys().(*syscall.Stat_t)
	if first, ok := l.byInode[st.Ino]; ok {
		l.byPath[path] = "the same file as " + first
		return nil
	}
	l.byInode[st.Ino] = path
	l.byPath[path] = fmt.Sprintf("%v, %d links, owner %d:%d", info.Mode(), st.Nlink, st.Uid, st.Gid)
	if info.Mode().Type() == fs.ModeSymlink {
		target, err := dir.Readlink(name)
		l.byPath[path] += fmt.Sprintf(", to %q", target)
		return err
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil
	}
	if err := dir.Chmod(name, 0o700); err != nil {
		return err
	}
	f, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if !info.IsDir() {
		data, err := io.ReadAll(f)
		l.byPath[path] += fmt.Sprintf(", %d bytes %.12q, hash %.4x", len(data), data, sha256.Sum256(data))
		return err
	}
	names, err := f.Readdirnames(0)
	sub, openErr := dir.OpenRoot(name)
	if err := errors.Join(err, openErr); err != nil {
		return err
	}
	defer sub.Close()
	for _, child := range slices.Sorted(slices.Values(names)) {
		if err := l.list(sub, child, path+"/"+child); err != nil {
			return err
		}
	}
	return nil
}

// difference describes the first one, or returns "". Its place is a step's index, or their number if it is in the tree.
func (s sequence) difference(want, got transcript, side string) (at int, what string) {
	describe := func(where, native, other string) string {
		return s.shortened(fmt.Sprintf("  %s\n    native: %s\n    %s: %s", where, native, side, other))
	}
	steps := s.steps()
	for i, step := range steps {
		if want.outcomes[i] != got.outcomes[i] {
			return i, describe(step.String(), want.outcomes[i], got.outcomes[i])
		}
	}
	for _, path := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(want.tree)), maps.Keys(got.tree)))) {
		if want.tree[path] != got.tree[path] {
			return len(steps), describe(fmt.Sprintf("the file %q", path), cmp.Or(want.tree[path], "absent"), cmp.Or(got.tree[path], "absent"))
		}
	}
	return 0, ""
}

func (s sequence) shortened(text string) string {
	return abridged(strings.ReplaceAll(text, s.box, "BOX"))
}

// listing shows the last steps before end with their outcomes, but for the first episode, which hardly varies.
func (s sequence) listing(tr transcript, end int) string {
	const most = 40
	var text strings.Builder
	steps := s.steps()
	for i := max(len(s.episodes[0]), end-most); i < end; i++ {
		if steps[i].call != "probe" {
			fmt.Fprintf(&text, "  %v -> %s\n", steps[i], tr.outcomes[i])
		}
	}
	return s.shortened(text.String())
}

// reduce leaves out episodes for as long as the sides still differ at the same step, and shows what is left.
func (d *differential) reduce(seq sequence, want, got transcript) string {
	const budget = 30 * time.Second // for the whole test
	began := time.Now()
	defer func() { d.reducing += time.Since(began) }()
	at, what := seq.difference(want, got, d.subject.name)
	culprit := append(seq.steps(), nil)[at] // nil stands for the tree
	try := func(episodes ...[]episode) {
		shorter := sequence{seq.seed, seq.box, slices.Concat(episodes...)}
		steps := append(shorter.steps(), nil)
		if !slices.Contains(steps, culprit) || d.reducing+time.Since(began) > budget {
			return
		}
		native := d.play(d.native, []sequence{shorter})[0]
		if i, text := shorter.difference(native, d.play(d.subject, []sequence{shorter})[0], d.subject.name); text != "" && steps[i] == culprit {
			seq, want, at, what = shorter, native, i, text
		}
	}
	if i := slices.IndexFunc(seq.episodes, func(e episode) bool { return slices.Contains(e, culprit) }); i > 1 {
		try(seq.episodes[:i+1])
		try(seq.episodes[:2], seq.episodes[i:i+1]) // it mostly needs no more
	}
	for size := len(seq.episodes) / 2; size > 0; size /= 2 {
		for end := len(seq.episodes); end > 1; end = min(end-size, len(seq.episodes)) {
			try(seq.episodes[:max(1, end-size)], seq.episodes[end:])
		}
	}
	return fmt.Sprintf("reduced to %d episodes, starting in BOX/tree with 0, 1 and 2 open on ., d and vendor or lib:\n%s%s",
		len(seq.episodes)-1, seq.listing(want, at), what)
}
