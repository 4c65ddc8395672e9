package git

import "strings"

// HookNames returns the files that git looks for in a directory of hooks.
func HookNames() []string {
	return strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
		post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
		reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change
		p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit`)
}
