// Package allow is `sbx allow`. A [Request] becomes a [Proposal], which says what would happen and can then do it.
// A terminal and an agent's hook show the same Proposal, so a person says yes to the same words in both.
package allow

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sbx/internal/jsonfile"
	"sbx/internal/text"
	"sbx/profile"
)

// A kind is a word that may follow `sbx allow`.
type kind struct {
	name string
	// operand names its one argument, or is "" if it takes none.
	operand string
	// flags are those that it takes beside --yes and --workspace.
	flags   []string
	propose func(*Request) (Proposal, error)
	// pending, if set, returns its entries in the list to pick from.
	pending func(*Request) ([]Choice, error)
}

func kinds() []kind {
	grant := func(k profile.GrantKind, operand string) kind {
		return kind{name: string(k), operand: operand, flags: []string{"for", "revoke"}, propose: proposeGrant}
	}
	return []kind{
		grant(profile.GrantHost, "HOST[:PORT]"),
		grant(profile.GrantWrite, "PATH"),
		grant(profile.GrantRead, "PATH"),
		grant(profile.GrantSocket, "PATH"),
		grant(profile.GrantEnv, "NAME"),
		grant(profile.GrantPublish, "PORT"),
		{name: "changes", flags: []string{"discard"}, propose: proposeChanges, pending: pendingChanges},
	}
}

// Kinds returns the words that may follow `sbx allow`.
func Kinds() (names []string) {
	for _, k := range kinds() {
		names = append(names, k.name)
	}
	return names
}

func kindNamed(name string) (kind, error) {
	if i := slices.Index(Kinds(), name); i >= 0 {
		return kinds()[i], nil
	}
	hint := jsonfile.DidYouMean(name, Kinds())
	if hint == "" {
		hint = "sbx allow " + strings.Join(Kinds(), "|") + " ..."
	}
	return kind{}, &profile.Error{Err: fmt.Errorf("sbx cannot allow %.80q", name), Hint: hint}
}

// A Proposal is what a Request would do. Making one changes nothing.
type Proposal struct {
	// Summary says plainly what Do does, in a few lines. With none, Do changes nothing, and nobody is asked.
	Summary []string
	// Detail, such as a diff, is shown after it.
	Detail []string
	// Basis identifies whatever Do acts on that those lines do not spell out, such as the content of files.
	Basis string
	// Tightens says that Do opens nothing, so that a person who types the command is not asked again.
	Tightens bool
	// Do must act on what was shown, and on nothing that has changed since.
	Do func(out io.Writer) error
}

// Text returns all that the person is to see. Whatever it quotes stays text.
func (p Proposal) Text() string {
	var lines []string
	for _, line := range slices.Concat(p.Summary, p.Detail) {
		lines = append(lines, text.Escape(line))
	}
	return strings.Join(lines, "\n")
}

// Digest differs for any two proposals that a yes should tell apart.
func (p Proposal) Digest() string {
	sum := sha256.Sum256([]byte(p.Text() + "\x00" + p.Basis))
	return hex.EncodeToString(sum[:])
}

// says is the Proposal that only prints.
func says(lines ...string) Proposal {
	return Proposal{Do: func(out io.Writer) error {
		_, err := fmt.Fprintln(out, Proposal{Summary: lines}.Text())
		return err
	}}
}

// Propose works out what r would do, and respells its Target as the Proposal names it.
func (r *Request) Propose() (Proposal, error) {
	switch {
	case r.List:
		return proposeList(r)
	case r.Kind == "":
		return proposeChoices(r)
	}
	k, err := kindNamed(r.Kind)
	if err != nil {
		return Proposal{}, err
	}
	return k.propose(r)
}

// Redeem does what a person has said yes to, if r still comes to the Proposal with that digest.
func (r *Request) Redeem(digest string, out io.Writer) error {
	p, err := r.Propose()
	if err != nil {
		return err
	} else if len(p.Summary) > 0 && p.Digest() != digest {
		return &profile.Error{Err: errors.New("nothing was allowed: what it would open has changed since the question was put"), Hint: "run it again"}
	}
	return p.Do(out)
}
