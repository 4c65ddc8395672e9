// Stands in for an agent that loads sbx's plugin: node plugin_host.mjs AGENT PLUGIN < EVENT
// It prints what the agent would make of the event. $ANSWER is the person's, if there is one.
import { readFileSync } from "node:fs"

const [agent, path] = process.argv.slice(2)
const { prompt, tool, input } = JSON.parse(readFileSync(0))
const plugin = await import("data:text/javascript," + encodeURIComponent(readFileSync(path, "utf8")))
const settings = name => JSON.parse(readFileSync(new URL("../" + name, "file://" + path)))
const cwd = process.cwd(), handlers = {}, on = (name, handler) => { handlers[name] = handler }
const confirm = async () => {
  if (!process.env.ANSWER) throw new Error("no interface")
  return process.env.ANSWER === "yes"
}

const hosts = {
  async opencode() {
    const hooks = await plugin.Sbx({ directory: cwd }), config = settings("opencode.json"), parts = [{ type: "text", text: prompt }]
    await hooks.config(config)
    if (prompt) return hooks["chat.message"]({ sessionID: "one" }, { message: { id: "msg_1" }, parts }).then(() => ({ note: parts[1]?.text }))
    return hooks["tool.execute.before"]({ tool, sessionID: "one" }, { args: input })
      .then(() => ({ command: input.command, shell: config.shell }), error => ({ refusal: error.message }))
  },
  async pi() {
    const ctx = { cwd, hasUI: !!process.env.ANSWER, ui: { confirm }, sessionManager: { getSessionId: () => "one" } }
    plugin.default({ on, getSettings: () => settings("settings.json") })
    if (prompt) return { note: (await handlers.before_agent_start({ prompt }, ctx))?.message.content }
    const result = await handlers.tool_call({ toolName: tool, input }, ctx)
    return result?.block ? { refusal: result.reason } : { command: input.command, shell: settings("settings.json").shellPath }
  },
  async amp() {
    const thread = { id: "one" }, shellCommandFromToolCall = call => call.tool === "Bash" ? { command: call.input.cmd, dir: call.input.cwd } : null
    plugin.default({ on, system: { workspaceRoot: cwd }, helpers: { filePathFromURI: uri => uri, shellCommandFromToolCall } })
    if (prompt) return { note: (await handlers["agent.start"]({ thread, message: prompt })).message?.content }
    const result = await handlers["tool.call"]({ thread, tool, input }, { ui: { confirm } })
    return result.action === "reject-and-continue" ? { refusal: result.message } : { command: (result.input ?? input).cmd, input: result.input }
  },
}
console.log(JSON.stringify(await hosts[agent]()))
