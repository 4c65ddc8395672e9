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
		w.write("~/.functions", "greet() { echo hello; }")
		w.write("~/.cache/chromium/page", mark)
		w.write("~/.cache/tool/data", "cached")
		w.write("~/.gitconfig", "[alias]\n\tpat = rev-parse --git-dir\n[github]\n\ttoken = "+mark+"2\n")
		const work = `. ~/.exports; . ~/.functions; echo $EDITOR $(greet) $(git pat) $(cat ~/.cache/tool/data) "$MY_TOKEN"; cat ~/.gitconfig ~/.cache/chromium/page || true`
		w.sh(work).ok().out("vi hello .git cached " + mark)
		w.run(work, flags...).ok().out("vi hello .git cached \n").lacks(mark)
	})
}

func TestBackupsOfStoresAreHidden(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		const search = "grep -rsh . ~ --exclude-dir=sbx || :"
		w.write("~/.netrc", "")
		w.run("true", flags...).ok()
		for _, path := range []string{
			".netrc~", ".netrc.work", ".pgpass.2024-05-01", "#.git-credentials#", ".aws.old/credentials", ".ssh-backup/id_rsa", ".ssh.tar.gz", ".npmrc.swp",
			".docker/config.json.bak", ".docker/config-old.json", ".docker.old/config.json", ".config/gcloud_bak/db", ".config.bak/gcloud/db", ".claude.bak/.credentials.json",
		} {
			w.write("~/"+path, mark+path)
		}
		w.write("~/.npmrc.bak", "fund=false\n//registry.test/:_authToken="+mark+"1\n")
		w.write("~/.m2/settings.xml.orig", "<settings><servers><server><id>corp</id><password>"+mark+"2</password></server></servers></settings>")
		w.write("~/.npmrc.work", "audit=false\n//registry.test/:_authToken="+mark+"3\n")
		ordinary := []string{".aws-sam/metadata", ".kube-ps1.sh", ".gitconfig.bak", ".docker.old/daemon.json", ".config.bak/tool/rc", ".notes.bak"}
		for _, path := range ordinary {
			w.write("~/"+path, "ordinary "+path+"\n")
		}
		w.sh(search).ok().out(mark)
		r := w.run(search, flags...).ok().lacks(mark).lacks("sbx:").out("audit=false")
		for _, path := range ordinary {
			r.out("ordinary " + path)
		}
		w.run("cat ~/.netrc~", append(flags, "--allow-read", "~/.netrc~")...).ok().out(mark)
	})
}

func TestAVariableThatRepeatsAMaskedTokenIsUnset(t *testing.T) {
	eachWay(t, func(t *testing.T, w *world, flags ...string) {
		w.env = append(w.env, "GH_TOKEN="+realToken, "BACKUP_KEY="+realToken, "REMOTE=https://me:"+realToken+"@github.com/a/b")
		const show = `echo "${BACKUP_KEY-unset} ${REMOTE-unset} ${GH_TOKEN:+masked}"; env`
		w.run(show, flags...).ok().out("unset unset masked\n").lacks(realToken)
		w.run(show, append(flags, "--pass-env", "BACKUP_KEY")...).ok().out(realToken + " unset masked\n")
	})
}

func TestAShellSnapshotKeepsAllButItsSecrets(t *testing.T) {
	t.Parallel()
	w := shellWorld(t, "{}").stopKeptAtEnd()
	w.write("rc", `alias pat='echo "it'"'"'s plain"' api="API_TOKEN='`+mark+`1' echo called"
deploy() { export DB_PASSWORD=`+mark+`2; printf '%s\t\033é\n' deployed "Authorization: Bearer `+realToken+`" | head -1; }
old() { local password="`+mark+`3"; echo older; }`)
	// As Claude Code writes it, and as it did.
	w.sh(`bash -c '. ./rc; echo "shopt -s expand_aliases"; printf "eval %q > /dev/null 2>&1\n" "$(declare -f deploy)"; alias | sed "s/^alias /alias -- /"
		echo "eval \"\$(echo '"'"'$(declare -f old | base64)'"'"' | base64 -d)\" > /dev/null 2>&1"' > ~/.claude/shell-snapshots/s.sh; rm rc`).ok()
	const work, want = "pat; api; deploy; old; alias; declare -f; grep -rs . ~/.claude || :", "it's plain\ncalled\ndeployed\t\033é\nolder\n"
	w.exec(w.command("bash", "-c", w.claudeLine(work))).ok().out(want).out(mark + "1").out(mark + "2").out(mark + "3")
	for range 2 {
		w.claudeShell(w.project, work).ok().out(want).lacks(mark).lacks(realToken).lacks("sbx:")
	}
	w.claudeShell(w.project, "cat ~/.claude/shell-snapshots/s.sh").fails()
	w.claudeShell(w.project, "touch ~/.claude/sbx-aliases/*").fails()
}
