//go:build cgo

package spawn

// startSlack changes nothing, since init could not undo it, and the gate is slower with a long one.
const startSlack Slack = 0
