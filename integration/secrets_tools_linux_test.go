package integration

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// signsIn runs code that needs a login, outside and then inside, where shown must hold no secret. tidy comes between the two.
func (w *world) signsIn(code, tidy, shown string) result {
	w.t.Helper()
	w.sh(code + "; " + tidy).ok()
	return w.run(code+"; cat "+shown, allow("allowed.test")...).ok().lacks(mark).lacks("sbx:")
}

func TestNPMSignsInByEachKindOfEntry(t *testing.T) {
	t.Parallel()
	need(t, "npm")
	const weak = "pw1"
	for name, c := range map[string]struct{ secret, lines string }{
		"a variable":       {registryToken, "HOST:_authToken=${CORP_NPM}"},
		"a short password": {weak, "HOST:username=me\r\nHOST:_password=\"" + encode(weak) + "\""},
		"plain HTTP":       {registryToken, "HOST:_auth=" + encode("me:"+registryToken)},
		"its own CA":       {registryToken, "HOST:_authToken=" + registryToken + "\ncafile=~/ca.pem"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			serve, env := w.serveHTTPS, slices.Clone(w.env)
			if name == "plain HTTP" {
				serve = func(host string, h http.Handler) *site { return serveHTTP(t, host, h) }
			}
			registry := w.serveRegistry(serve, c.secret)
			if name == "its own CA" {
				w.env = env
			} else {
				w.env = append(w.env, "NPM_CONFIG_GLOBALCONFIG="+w.write("../npmrc", "cafile="+w.path("~/ca.pem")))
			}
			w.env = append(w.env, "CORP_NPM="+registryToken)
			w.write("~/.npmrc", "registry="+registry.url+"\nfetch-retries=0\n"+strings.ReplaceAll(c.lines, "HOST", "//allowed.test:"+registry.port+"/"))
			w.signsIn("npm view dep version", "rm -r ~/.npm", "~/.npmrc; env").out("1.0.0").lacks(encode(weak)).lacks(encode("me:" + registryToken))
		})
	}
}

func TestYarnSignsIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, yarn := w.withYarn()
	registry := w.serveRegistry(w.serveHTTPS, registryToken)
	w.write("~/.yarnrc.yml", fmt.Sprintf("npmRegistryServer: %q\nnpmRegistries:\n  %[1]q:\n    npmAlwaysAuth: true\n    npmAuthToken: %s\n", registry.url, registryToken))
	w.signsIn(yarn+" npm info dep --json", "rm -rf ~/.yarn", "~/.yarnrc.yml").out("1.0.0")
}

func TestTwineSignsIn(t *testing.T) {
	t.Parallel()
	need(t, "twine")
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", wanting(mark, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })))
	w.write("~/.pypirc", "[distutils]\nindex-servers = corp\n[corp]\nrepository: "+site.url+"/\nusername: me\npassword: "+mark+"\n")
	w.write("dep-1.0/PKG-INFO", "Metadata-Version: 1.0\nName: dep\nVersion: 1.0\n")
	w.signsIn("tar czf dep-1.0.tar.gz dep-1.0; twine upload --non-interactive -r corp dep-1.0.tar.gz", ":", "~/.pypirc")
}

func TestMavenSignsIn(t *testing.T) {
	t.Parallel()
	need(t, "mvn")
	w := newWorld(t)
	const parent = "<groupId>corp</groupId><artifactId>parent</artifactId><version>1</version>"
	w.write("../repository/corp/parent/1/parent-1.pom", "<project><modelVersion>4.0.0</modelVersion>"+parent+"<packaging>pom</packaging></project>")
	site := serveHTTP(t, "allowed.test", wanting(mark+"&", http.FileServer(http.Dir(w.path("../repository")))))
	w.write("~/.m2/settings.xml", "<settings><servers><server><id>corp</id><username>me</username><password>"+mark+"&amp;</password></server></servers>"+
		"<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>"+site.url+"</url></mirror></mirrors></settings>")
	w.write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+parent+"<relativePath/></parent><artifactId>app</artifactId></project>")
	w.env = append(w.env, "MAVEN_OPTS=-XX:TieredStopAtLevel=1 -Duser.home="+w.home)
	w.signsIn("mvn -B validate", "rm -r ~/.m2/repository", "~/.m2/settings.xml").out("Downloaded from corp")
}

func TestComposerSignsIn(t *testing.T) {
	t.Parallel()
	need(t, "composer")
	w := newWorld(t)
	w.write("../repository/packages.json", `{"packages": {"corp/dep": {"1.0.0": {"name": "corp/dep", "version": "1.0.0", "type": "metapackage"}}}}`)
	site := w.serveHTTPS("allowed.test", wanting(mark, http.FileServer(http.Dir(w.path("../repository")))))
	w.write("~/.composer/auth.json", `{"github-oauth": {"github.com": "`+forgeToken+`"}, "http-basic": {"allowed.test:`+site.port+`": {"username": "me", "password": "`+mark+`"}}}`)
	w.write("composer.json", `{"require": {"corp/dep": "1.0.0"}, "repositories": [{"packagist.org": false}, {"type": "composer", "url": "`+site.url+`"}]}`)
	w.env = append(w.env, "COMPOSER_ALLOW_SUPERUSER=1")
	w.signsIn("composer -n --no-cache install 2>&1", "rm -r composer.lock vendor", "~/.composer/auth.json").out("Installing corp/dep")
}

func TestGHStartsAndSignsIn(t *testing.T) {
	t.Parallel()
	need(t, "gh")
	w := newWorld(t)
	w.registries(wanting(forgeToken, http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "signed in") })).ServeHTTP)
	w.write("~/.config/gh/hosts.yml", "github.com:\n    user: me\n    oauth_token: "+forgeToken+"\n")
	w.env = append(w.env, "GH_NO_UPDATE_NOTIFIER=1")
	const call = "cat ~/.config/gh/hosts.yml; gh api https://github.com/user"
	w.sh(call).ok().out("signed in")
	// Its saved login is the user's to lend.
	w.run(call, allow("github.com")...).fails().says("401").says("a login in it is sent to no host").lacks(mark)
	w.write(userSettings, `{"sandbox": {"credentials": {"envVars": [{"name": "GH_TOKEN", "mode": "mask", "command": "gh auth token"}]}}}`)
	w.run(call, allow("github.com")...).ok().out("signed in").lacks(mark)
	w.write(userSettings, "{}")
	w.env = append(w.env, "GH_TOKEN="+forgeToken)
	w.run(call, allow("github.com")...).ok().out("signed in").lacks(mark)
}

func TestAWSKeysSignByDefault(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(checkAWSSignature))
	w.env = append(w.env, "AWS_ACCESS_KEY_ID="+awsKey.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+awsKey.SecretAccessKey, "AWS_SESSION_TOKEN="+awsKey.SessionToken, "AWS_ENDPOINT_URL="+site.url)
	call := `env; curl -fsS --aws-sigv4 aws:amz:us-east-1:sts -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" -H "X-Amz-Security-Token: $AWS_SESSION_TOKEN" -d Action=Get ` + site.url + "/"
	w.run(call, allow("allowed.test")...).ok().out("valid=true").lacks(awsKey.AccessKeyID).lacks(awsKey.SecretAccessKey).lacks(awsKey.SessionToken)
	w.run(call, append(allow("allowed.test"), "--pass-env", "AWS_ACCESS_KEY_ID")...).ok().out("valid=true").lacks(awsKey.SecretAccessKey)
}
