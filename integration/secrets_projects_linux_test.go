package integration

import (
	"net/http"
	"slices"
	"testing"
)

func TestYarnStartsThoughItsProjectNamesAWithheldSecret(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		need(t, "curl")
		yarn1, yarn4 := w.withYarn()
		site := w.serveHTTPS("allowed.test", http.HandlerFunc(spotToken))
		w.env = append(w.env, "CORP_TOKEN="+realToken, "WEB_TOKEN="+mark+"1", "DB_PASSWORD="+mark+"2")
		w.write(".npmrc", "//allowed.test:"+site.port+"/:_authToken=${CORP_TOKEN}\r\n")
		w.write("web/.yarnrc.yml", "npmAuthToken: \"${WEB_TOKEN}\"\n")
		w.write("web/package.json", "{}")
		w.write("web/yarn.lock", "")
		work := yarn1 + " config get registry && cd web && " + yarn4 + " config get nodeLinker"
		w.sh(work).ok().out("pnp")
		w.run(work+` && env && echo "${DB_PASSWORD-unset}"`, flags...).ok().out("pnp").out("\nunset\n").lacks(mark).lacks(realToken)
		send := "TOKEN=$CORP_TOKEN; " + sendToken + site.url
		flags = slices.Concat(flags, allow("allowed.test"))
		w.run(send, flags...).ok().out(uninjected)
		w.run(send, append(flags, "--pass-env", "CORP_TOKEN")...).ok().out("header=true")
	})
}

func TestSourcedFilesAndAliasesKeepAllButTheirSecrets(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.write("~/.exports", "export EDITOR=vi\nexport MY_TOKEN="+mark+"1\n")
		w.write("~/.claude/shell-snapshots/s.sh", "greet() { echo hello; }")
		w.write("~/.cache/chromium/page", mark)
		w.write("~/.cache/tool/data", "cached")
		w.write("~/.gitconfig", "[alias]\n\tpat = rev-parse --git-dir\n[github]\n\ttoken = "+mark+"2\n")
		const work = `. ~/.exports; . ~/.claude/shell-snapshots/s.sh; echo $EDITOR $(greet) $(git pat) $(cat ~/.cache/tool/data) "$MY_TOKEN"; cat ~/.gitconfig ~/.cache/chromium/page || true`
		w.sh(work).ok().out("vi hello .git cached " + mark)
		w.run(work, flags...).ok().out("vi hello .git cached \n").lacks(mark)
	})
}
