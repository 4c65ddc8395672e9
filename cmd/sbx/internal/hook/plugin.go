package hook

import (
	"sbx/internal/permit"
	"sbx/profile"
)

// An agent whose hooks are JavaScript gets a plugin that passes each event to `sbx hook`, in Claude Code's
// format, and acts on a pluginOutput. All that is decided, is decided here.

type pluginOutput struct {
	Verdict profile.Verdict `json:"verdict,omitempty"`
	Reason  string          `json:"reason,omitempty"`
	Input   permit.Input    `json:"input,omitempty"`
	Outside bool            `json:"outside,omitempty"`
	Note    string          `json:"note,omitempty"`
	Message string          `json:"message,omitempty"`
}

func pluginReply(_ string, o outcome) Reply {
	return encode(pluginOutput{o.verdict, o.reason, o.input, o.outside, o.note, o.message})
}

func reportedShell(e *Event, _ profile.Environ) string { return e.Shell }

// plugin returns the script of an agent whose own part is glue.
func plugin(glue string) func(Installation) string {
	return func(in Installation) string {
		return header("//", in.call()) + `import { execFile } from "node:child_process"` + "\n\nconst call = " + string(encode(in.call())) + pluginCore + glue
	}
}

const pluginCore = `
const run = ([program, ...args], cwd, input) => new Promise(resolve => {
  const child = execFile(program, args, { cwd, maxBuffer: Infinity }, (error, stdout, stderr) => resolve({ error, stdout, stderr }))
  child.stdin.on("error", () => {}).end(input)
})

// Any failure is a refusal.
async function send(event) {
  try {
    const { error, stdout, stderr } = await run(call, "/", JSON.stringify(event))
    if (error) throw new Error(stderr || "sbx: " + error.message)
    return JSON.parse(stdout)
  } catch (error) {
    return { verdict: "deny", reason: error.message, message: error.message }
  }
}

const prompted = event => send({ hook_event_name: "UserPromptSubmit", ...event })

// judge returns why the call is not to run, if so, or else any new input. confirm puts a question to the person.
async function judge(event, confirm) {
  const { verdict, reason, input, outside } = await send({ hook_event_name: "PreToolUse", ...event })
  if (verdict === "deny") return { refusal: reason }
  if (verdict !== "ask") return { input }
  let yes
  try {
    yes = await confirm(reason)
  } catch {}
  if (yes !== true) return { refusal: (yes === false ? "The user said no to this.\n" : "Nobody could be asked about this.\n") + reason }
  if (!outside) return { input }
  const { stdout, stderr } = await run(["/bin/sh", "-c", input.command], event.cwd)
  return { refusal: "The user said yes, and sbx has answered in place of the command:\n" + stdout + stderr }
}
`
