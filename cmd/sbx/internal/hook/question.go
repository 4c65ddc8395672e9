package hook

import (
	"errors"
	"io"
	"strings"

	"sbx/cmd/sbx/internal/allow"
	"sbx/internal/permit"
	"sbx/internal/shell"
	"sbx/internal/text"
	"sbx/profile"
)

// A questionTool is the one by which a model asks the person. Where a hook cannot ask, the model is told to give that tool
// the `sbx allow` as its question. The hook puts sbx's words in place of that, and carries out the request once it hears a yes.
type questionTool struct {
	// name is the tool's, and answerEvent is the agent's for the moment after it has run.
	name, answerEvent string
	// question reads a call's input, and input makes one.
	question func(permit.Input) string
	input    func(question string, choices []string) permit.Input
}

// The no is offered first, since an agent with nobody to ask may take the first choice.
const (
	choiceNo  = "No"
	choiceYes = "Yes, allow it"
)

// A pendingQuestion waits for its answer.
type pendingQuestion struct {
	// Call and Shown, a digest of the words, tell its answer from that of another question.
	Call  string `json:"call"`
	Shown string `json:"shown"`
	// Line is the `sbx allow`, and Digest that of its proposal.
	Line   string `json:"line"`
	Digest string `json:"digest"`
}

func (a *Agent) isQuestion(e *Event) bool { return a.questions != nil && e.Tool == a.questions.name }

func (a *Agent) isAnswer(e *Event) bool {
	return a.questions != nil && e.Name == a.questions.answerEvent
}

// allowIn returns the `sbx allow` that is a call's question, or "".
func (q *questionTool) allowIn(input permit.Input) string {
	if line := strings.Trim(q.question(input), "` \n"); strings.HasPrefix(line, "sbx allow") {
		return line
	}
	return ""
}

// putQuestion has the question tool ask about a proposal, or tells the model to call that.
func (h *Hook) putQuestion(r *allow.Request, p allow.Proposal, e *Event, talk conversation, byHand string) (outcome, error) {
	q := h.Agent.questions
	if !h.Agent.isQuestion(e) {
		return outcome{verdict: profile.Deny, reason: text.Escape("sbx: this needs the user's yes. Call the " + q.name + " tool with exactly this as its one question, " +
			"which sbx will spell out: `" + r.String() + "`. If you have no such tool, ask the user to run this in a terminal of their own: " + byHand)}, nil
	}
	words := "sbx: " + p.Text() + "\nAllow it?"
	pending := pendingQuestion{e.CallID, digest(words), strings.Trim(byHand, "`"), p.Digest()}
	return outcome{input: q.input(words, []string{choiceNo, choiceYes})}, talk.update(func(r *record) { r.Pending = pending })
}

// answered carries out the request that a person has said yes to, and tells the model what came of it.
func (h *Hook) answered(e *Event, talk conversation) (Reply, error) {
	var o outcome
	var pending pendingQuestion
	if h.Agent.isQuestion(e) {
		shown := digest(h.Agent.questions.question(e.Input))
		err := talk.update(func(r *record) {
			if pending = (pendingQuestion{}); r.Pending.Call == e.CallID && r.Pending.Shown == shown {
				pending, r.Pending = r.Pending, pendingQuestion{}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	switch {
	case pending.Line == "":
	case e.Answer != choiceYes:
		o.note = "sbx has allowed nothing. If nobody could be asked, the user can run `" + text.Escape(pending.Line) + "` in a terminal."
	default:
		var printed strings.Builder
		if err := h.redeem(pending, &printed); err != nil {
			printed.WriteString(text.Escape(withHint(err)))
		}
		o.note = "sbx: " + printed.String()
	}
	return h.Agent.reply(e.Name, o), nil
}

func (h *Hook) redeem(pending pendingQuestion, out io.Writer) error {
	words, plain := shell.Fields(pending.Line)
	if !plain || len(words) < 2 {
		return errors.New("nothing was allowed: the record of the question is damaged")
	}
	r, err := allow.Parse(words[2:])
	if err != nil {
		return err
	}
	r.Env, r.Dir = h.Env, r.Workspace
	return r.Redeem(pending.Digest, out)
}
