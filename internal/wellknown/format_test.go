package wellknown

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Maven has encrypted "made-up-password" under this master password.
const (
	mavenMaster   = "{6e1S4tGpVMEHoC+S4hq+FV73JCVHNZBnVsM9XYBbOyM=}"
	mavenPassword = "{myYuI5tCc/sHh/xlJr/RKh7KJCrnZpTR5W6KkIsb7ekwYamVYXpni7i4KnKoQyBj}"
)

func beside(name string) string {
	return map[string]string{
		"config.toml":           "[registries.corp]\nindex = \"sparse+https://cargo.test/index/\"\n",
		"settings-security.xml": "<settingsSecurity><master>" + mavenMaster + "</master></settingsSecurity>",
	}[name]
}

// In each sample, what stands between « and » is to be replaced. want has each value with its sites.
var samples = []struct {
	format Format
	text   string
	want   []string
}{
	{NPM, `registry=http://plain.test:4873/
@corp:registry=https://npm.test/api/
//npm.test/api/:_authToken = "«tok;en»"
//npm.test/api/:username=me
//npm.test/api/:_password=«aHVudGVyMg==» ; hunter2
//plain.test:4873/:_auth=«bWU6cHc=»
//registry.npmjs.org/:_authToken=«${NPM_TOKEN}»
_authToken=«bare»
# //old.test/:_authToken=«` + madeUp + `»
proxy=http://me:«p%40ssw0rd9»@proxy.test:3128
always-auth=true
`, []string{"tok;en npm.test", "hunter2 npm.test", "pw plain plain.test:4873", "$NPM_TOKEN registry.npmjs.org registry.yarnpkg.com", "bare plain plain.test:4873", madeUp, "p@ssw0rd9 plain proxy.test:3128"}},
	{Hex, `{'$write_key',<<"«written»">>}.
{username,<<"me">>}.
{'$repos',#{<<"hexpm:corp">> => #{auth_key => <<"«read»">>,public_key => <<"PUBLIC">>}}}.
`, []string{"written", "read"}},
	{Yarn, `npmAuthToken: «top» # the default
npmScopes:
  corp:
    npmAuthToken: '«scoped»'
    npmRegistryServer: "https://npm.test"
  other:
    npmAlwaysAuth: true
    npmAuthIdent: "me:«pw»"
npmRegistries:
  "//b.test:8443/x":
    npmAuthToken: «>-
      folded»
  https://c.test:
    npmAuthToken:
      «below»
  //d.test: {npmAuthToken: «` + madeUp + `»}
npmRegistryServer: https://main.test
`, []string{"top main.test", "scoped npm.test", "pw main.test", "folded b.test:8443", "below c.test", madeUp}},
	{Yarn, "npmScopes:\n  corp:\n\tnpmRegistryServer: https://npm.test\n    npmAuthToken: «scoped»\n", []string{"scoped"}},
	{Yarn1, `# yarn lockfile v1
registry "https://main.test"
"//npm.test/:_authToken" "«scoped»"
_authToken «bare»
lastUpdateCheck 1700000000000
`, []string{"scoped npm.test", "bare main.test"}},
	{PyPI, `[distutils]
index-servers =
    pypi
    corp

[pypi]
username = __token__
password = «pypi-one»

[corp]
password:
  «two # words»
repository: https://py.test/legacy/
`, []string{"pypi-one upload.pypi.org test.pypi.org", "two # words py.test"}},
	{Gradle, `org.gradle.jvmargs=-Xmx2g
corpUrl=https\://maven.test/repo
otherUrl=https://other.test
corpUser=me
corpPassword : «a\=b\
    \u0063»
gpr.key «ghp_` + madeUp + `»
signing.password=«sunshine»
signing.keyId=24875D73
DEBUG_STORE_PASSWORD=android
`, []string{"a=bc maven.test", "ghp_" + madeUp + " " + strings.Join(githubHosts, " "), "sunshine"}},
	{Maven, `<?xml version="1.0" encoding="ISO-8859-1"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- caf` + "\xe9" + ` <password>«old-one1»</password> -->
  <servers>
    <server><password>
      «a&amp;b»
    </password><id>corp</id></server>
    <server><id>mirror</id><password>«<![CDATA[x<y]]>»</password></server>
    <server><id>corp</id><password>«` + mavenPassword + `»</password></server>
    <server><id>corp</id><password>«${env.CORP}»</password></server>
    <server><id>corp</id><configuration><httpHeaders><property><name>Authorization</name><value>Bearer «abc»</value></property></httpHeaders></configuration></server>
    <server><id>in-a-pom</id><password>«nowhere»</password><passphrase>«sunshine»</passphrase></server>
  </servers>
  <mirrors><mirror><id>mirror</id><url>https://mirror.test/m2</url></mirror></mirrors>
  <profiles><profile><repositories><repository><id>corp</id><url>https://maven.test</url></repository></repositories></profile></profiles>
</settings>
`, []string{"old-one1", "a&b maven.test", "x<y mirror.test", "made-up-password maven.test", "$CORP maven.test", "abc maven.test", "nowhere", "sunshine"}},
	{NuGet, `<configuration><packageSources><add key="My Feed" value="https://nuget.test/v3" /></packageSources>
<packageSourceCredentials><My_x0020_Feed><add key="Username" value="me" /><add key="ClearTextPassword" value='«pw»' /></My_x0020_Feed></packageSourceCredentials></configuration>
`, []string{"pw nuget.test"}},
	{Composer, `{
  "gitlab-domains": ["lab.test"],
  "http-basic": {"repo.test": {"username": "me", "password": "«a\/b»"}},
  "bearer": {"b.test": "«two»"}
}
`, []string{"a/b repo.test", "two b.test"}},
	{Cargo, "[registry]\ntoken = \"«one»\"\n[registries.corp]\ntoken = \"«Bearer two»\"\n", []string{"one crates.io", "Bearer two cargo.test"}},
	{Bundler, "---\nBUNDLE_GEMS__MY___CORP__TEST: \"me:«pw»\"\nBUNDLE_BUILD__PG: \"--with-pg\"\n", []string{"pw gems.my-corp.test"}},
	{YAML, "users:\n- name: me\n  user:\n    client-key-data: «" + madeUp + "»\n    token: «sunshine»\n    exec:\n      env:\n      - name: MY_SECRET\n        value: «moonlight»\n", []string{madeUp, "sunshine", "moonlight"}},
	{Shell, `export EDITOR=vi «GH_TOKEN="made-up-token"»
«DB_PASSWORD='sun shine'»; export DB_PASSWORD
export NPM_TOKEN=$(pass show npm) POSTGRES_PASSWORD=postgres
set -gx «MY_SECRET ` + madeUp + `»
alias up='curl -H "Authorization: Bearer «` + madeUp + `»" x'
`, []string{"made-up-token", "sun shine", madeUp, madeUp}},
	{Docker, `{"auths": {"r.test": {"auth": "«bWU6cHc=»"}}, "credsStore": "pass"}` + "\n", []string{"pw"}},
	{OpenCode, `{"provider": {"openai": {"options": {"apiKey": "«sunshine1»"}}, "google": {"options": {"apiKey": "{env:GEMINI_API_KEY}"}},
"corp": {"options": {"apiKey": "«moonlight»", "baseURL": "https://llm.test/v1"}}}}
`, []string{"sunshine1 api.openai.com", "moonlight llm.test"}},
	{Settings, "[alias]\n\tpat = format-patch\n\ttoken = \"!gh auth token\"\n\tup = !API_TOKEN=«sunshine1» deploy\n[github]\n\ttoken = «moonlight»\n", []string{"sunshine1", "moonlight"}},
	{Shell, "alias token='gh auth token'\nalias db='PGPASSWORD=«sunshine» psql'\n", []string{"sunshine"}},
	{Whole, "«hf_token»\n", []string{"hf_token"}},
}

func TestFormats(t *testing.T) {
	bare := strings.NewReplacer("«", "", "»", "")
	saved := map[string]func(string) string{
		"plain":             func(s string) string { return s },
		"CRLF":              strings.NewReplacer("\n", "\r\n").Replace,
		"byte order mark":   func(s string) string { return byteOrderMark + s },
		"no last line feed": func(s string) string { return strings.TrimSuffix(s, "\n") },
	}
	for _, sample := range samples {
		for how, save := range saved {
			text, marked, done := bare.Replace(save(sample.text)), "", 0
			var got []string
			for _, s := range sample.format.Find(text, beside).Secrets {
				marked, done = marked+text[done:s.Start]+"«"+text[s.Start:s.End]+"»", s.End
				if s.Variable != "" {
					s.Value = "$" + s.Variable
				}
				got = append(got, strings.TrimSpace(s.Value+" "+spell(s.Sites)))
			}
			if marked += text[done:]; marked != save(sample.text) || !slices.Equal(got, sample.want) {
				t.Errorf("%s, %s: found %q in\n%s", cmp.Or(sample.format, "whole"), how, got, marked)
			}
		}
	}
}

// A file may be cut short or mangled anywhere, and is read at every start.
func TestAnyTextIsSafeToSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.NewReplacer("«", "", "»", "").Replace(samples[rapid.IntRange(0, len(samples)-1).Draw(t, "sample")].text)
		from := rapid.IntRange(0, len(text)).Draw(t, "from")
		inserted := rapid.StringOfN(rapid.RuneFrom([]rune("\"'=:<>{}[]\\ \t\r\n#-$/@")), 0, 3, -1).Draw(t, "inserted")
		text = text[:from] + inserted + text[rapid.IntRange(from, len(text)).Draw(t, "to"):]
		for cut := range len(text) / 7 {
			checkPlaces(t, samples[cut%len(samples)].format, text[:len(text)-7*cut])
		}
	})
}

func FuzzFind(f *testing.F) {
	for i, sample := range samples {
		f.Add(uint8(i), strings.NewReplacer("«", "", "»", "").Replace(sample.text))
	}
	f.Fuzz(func(t *testing.T, sample uint8, text string) {
		checkPlaces(t, samples[int(sample)%len(samples)].format, text)
	})
}

func checkPlaces(t interface{ Fatalf(string, ...any) }, format Format, text string) {
	done := 0
	for _, s := range format.Find(text, beside).Secrets {
		if s.Start < done || s.End <= s.Start+len(s.Assigned) || s.End > len(text) {
			t.Fatalf("%s: %+v is out of place in %q", format, s, text)
		}
		done = s.End
	}
}
