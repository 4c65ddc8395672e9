package integration

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// masking puts $TOKEN in the environment, and returns the flags that mask it for allowed.test.
// network and credentials are further keys, each after a comma.
func (w *world) masking(network, credentials string) []string {
	w.env = append(w.env, "TOKEN="+realToken)
	return []string{"--settings", `{"sandbox": {"network": {"allowedDomains": ["allowed.test", "other.test"]` + network + `},
		"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["allowed.test"]}]` + credentials + `}}}`}
}

// spotToken says where in a request the real token is.
func spotToken(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, password, _ := r.BasicAuth()
	fmt.Fprintf(w, "header=%t basic=%t body=%d\n", r.Header.Get("X-Token") == realToken, password == realToken, strings.Count(string(body), realToken))
}

const (
	sendToken  = `curl -fsS -H "X-Token: $TOKEN" -u "me:$TOKEN" -d "t=$TOKEN" `
	injected   = "header=true basic=true body=1"
	uninjected = "header=false basic=false body=0"
)

func TestTokenGoesOnlyToItsHosts(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	spot := http.HandlerFunc(spotToken)
	secure, other, plain := w.serveHTTPS("allowed.test", spot), w.serveHTTPS("other.test", spot), serveHTTP(t, "allowed.test", spot)
	for _, way := range ways {
		send := sendToken + way + " "
		w.run(send+secure.url+"; "+send+"--http1.1 "+secure.url+"; "+send+other.url+" "+plain.url, w.masking(`, "tlsTerminate": {}`, "")...).ok().
			out(injected + "\n" + injected + "\n" + uninjected + "\n" + uninjected)
		w.run(send+plain.url, w.masking("", `, "allowPlaintextInject": true`)...).ok().out(injected)
	}
	w.run(sendToken+secure.url, w.masking(`, "tlsTerminate": {"excludeDomains": ["allowed.test"]}`, "")...).ok().out(uninjected)
	w.run(`{ printf %.9s "$TOKEN"; sleep 0.2; echo "${TOKEN#?????????}"; yes "$TOKEN" | head -n 50000; } | curl -fsS -T - `+secure.url, w.masking("", "")...).ok().out("body=50001")

	// A repository cannot choose where a token goes.
	w.write(".sbx.json", `{"sandbox": {"credentials": {"envVars": [{"name": "TOKEN", "mode": "mask", "injectHosts": ["other.test"]}]}}}`)
	w.sbx("trust").ok()
	w.run(sendToken+other.url, w.masking("", "")...).ok().out(uninjected)
}

func TestTokenIsNowhereInside(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	flags := w.masking("", "")
	w.env = append(w.env, "REMOTE=https://me:"+realToken+"@allowed.test/")
	look := `echo "${#TOKEN} $(printf %.4s "$TOKEN")" ` + realToken + `; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline "$SSL_CERT_FILE" || true`
	w.run(look, flags...).ok().out("40 ghp_ ghp_").out("REMOTE=https://me:ghp_").lacks(realToken).lacks("PRIVATE KEY")
	w.run("echo $TOKEN", "--pass-env", "TOKEN").ok().out(realToken)
	if first := w.run("echo $TOKEN", flags...).stdout; first == w.run("echo $TOKEN", flags...).stdout {
		t.Error("two runs share a placeholder")
	}
	for _, command := range []string{"config", "profile", "doctor"} {
		w.sbx(append([]string{command}, flags...)...).ok().lacks(realToken)
	}
}

func TestGitWithMaskedToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`git commit -q --allow-empty -m first; for r in mine theirs; do git clone -q --bare . ~/repos/$r.git; done`).ok()
	backend := &cgi.Handler{
		Path: strings.TrimSpace(w.sh("git --exec-path").stdout) + "/git-http-backend",
		Env:  []string{"GIT_PROJECT_ROOT=" + w.path("~/repos"), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"},
	}
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != realToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	remote := "https://me:$TOKEN@allowed.test:" + site.port
	flags := w.masking(`, "deny": [{"domain": "allowed.test", "access": "write", "unless": ["/mine.git", "/*/git-upload-pack"]}]`, "")
	push := `cd "$TMPDIR"; git clone -q ` + remote + `/$r.git; cd $r; head -c 3000000 /dev/urandom > big; git add big; git commit -qm second; cat .git/config; git push -q`
	w.run("r=mine; "+push, flags...).ok().out("me:ghp_").lacks(realToken)
	w.run("r=theirs; "+push, flags...).fails().out("theirs.git").says("blocked request POST allowed.test:" + site.port + "/theirs.git/git-receive-pack")
	w.sh("git -C ~/repos/mine.git log --oneline").out("second")
	w.sh("git -C ~/repos/theirs.git log --oneline").lacks("second")
}

var awsKey = aws.Credentials{AccessKeyID: "AKIAIOSFODNN7EXAMPLE", SecretAccessKey: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", SessionToken: "a/session+token=="}

func checkAWSSignature(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	sum := sha256.Sum256(body)
	when, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	want, _ := http.NewRequest(r.Method, "https://"+r.Host+r.RequestURI, nil)
	_ = v4.NewSigner().SignHTTP(r.Context(), awsKey, want, hex.EncodeToString(sum[:]), "sts", "us-east-1", when)
	fmt.Fprintf(w, "valid=%t %s", r.Header.Get("Authorization") == want.Header.Get("Authorization"), awsKey.AccessKeyID)
}

func TestAWSRequestsAreSignedAgain(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	key, site := awsKey, w.serveHTTPS("allowed.test", http.HandlerFunc(checkAWSSignature))
	w.env = append(w.env, "ID="+key.AccessKeyID, "KEY="+key.SecretAccessKey, "SESSION="+key.SessionToken)
	settings := func(pairs string) []string {
		return append(allow("allowed.test"), "--settings", `{"sandbox": {"credentials": {"awsPairs": [`+pairs+`],
			"envVars": [{"name": "ID", "mode": "mask"}, {"name": "KEY", "mode": "mask"}, {"name": "SESSION", "mode": "mask"}]}}}`)
	}
	const pair = `{"accessKeyIdVar": "ID", "secretAccessKeyVar": "KEY", "sessionTokenVar": "SESSION"}`
	call := `curl -fsS --aws-sigv4 aws:amz:us-east-1:sts -u "$ID:$KEY" -H "X-Amz-Security-Token: $SESSION" -d Action=Get ` + site.url + "/"
	w.run(call, settings(pair)...).ok().out("valid=true AKIA").lacks(key.AccessKeyID)
	w.run(call, settings("")...).ok().out("valid=false")
	w.run(`curl -sS "`+site.url+`/?X-Amz-Credential=$ID/x"`, settings(pair)...).ok().out("presigned").says("sigv4.presigned")
	w.run("true", settings(strings.Replace(pair, "SESSION", "HOME", 1))...).exit(125).says("HOME is not masked")
}
