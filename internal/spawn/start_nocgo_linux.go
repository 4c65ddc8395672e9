//go:build !cgo

package spawn

import "time"

// startSlack is what init has while it starts.
const startSlack = Slack(250 * time.Microsecond)
