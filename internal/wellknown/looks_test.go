package wellknown

import (
	"strings"
	"testing"
)

const madeUp = "Zq3xV8mK2pL9wR4tY7nB"

func TestLooksSecret(t *testing.T) {
	secret := []string{
		"STRIPE_SECRET=" + madeUp, "DB_PASSWORD=hunter2", "PGPASSWORD=sunshine", "MYSQL_PWD=sunshine", "SMTP_PASS=correct horse", "SECRET_KEY_BASE=" + madeUp,
		"myApiKey=" + madeUp, "RAILS_MASTER_KEY=0123456789abcdef0123456789abcdef", "DATADOG_KEY=" + madeUp, "JWT_SIGNING_KEY=" + madeUp, "TF_VAR_db_password=" + madeUp,
		"DEPLOY_TOKEN=plain-words-only", "APP_SECRET=/Kx9+" + madeUp, "SIDE_PASSWORD=$2b$12$" + madeUp, "BW_SESSION=" + madeUp, "BUNDLE_GEMS__CONTRIBSYS__COM=ab12:cd34",
		"DATABASE_URL=postgres://app:s3cr3t@db.example.com/app", "REDIS_URL=redis://:" + madeUp + "@cache:6379", "REMOTE=https://" + madeUp + "@example.com/r.git",
		"JDBC=jdbc:postgresql://db/app?user=me&password=" + madeUp, "STORAGE=AccountName=a;AccountKey=" + madeUp + "==;", "OPTS=-Xmx1g -Ddb.password=sunshine",
		"SLACK_WEBHOOK_URL=https://hooks.example.com/T0/" + madeUp, "HEADERS=Authorization: Bearer " + madeUp, `SA={"private_key": "` + madeUp + `"}`,
		"AUTH_HEADER=Bearer " + madeUp, "DB_PASS_PROD=" + madeUp, "ODBC=Server=db;Uid=me;Pwd=sunshine;", "MYSQL_DSN=app:sunshine@tcp(db:3306)/app",
		`DOCKER_AUTH_CONFIG={"auths":{"r.test":{"auth":"ZGVwbG95OnN1bnNoaW5lMTIz"}}}`, "OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=" + madeUp,
		"MNEMONIC=" + strings.Repeat("abandon ", 11) + "about",
		"VAULT_SECRET_ID=841771dc-11c9-bbc7-bcac-6a3945a69cd9", "COSMOS_PRIMARY_KEY=" + madeUp + "==", "SIGNING_KEY=" + madeUp, "SLACK_TOKEN_USER=" + madeUp,
		"SLACK_TOKEN_USER=xoxp-1234567890-1234567890-abcdef", "GITLAB_TOKEN_PROJECT=" + madeUp, "BLOB=https://a.test/c?sv=2022-11-02&sig=" + madeUp + "%3D", "HOOK=https://a.test/c?sig=" + madeUp,
		"OBJECT=https://a.test/o?X-Amz-Signature=" + madeUp, "DATABASE_URL=postgres://app:sun/shine@db/app", "BROKER=amqp://app:/" + madeUp + "@mq", "BROKER=amqp://app:12/" + madeUp + "@mq",
		"MINE=ghp_" + madeUp, "X=eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.c2ln", "DEPLOY=-----BEGIN OPENSSH PRIVATE KEY-----\n" + madeUp + madeUp + "\n-----END OPENSSH PRIVATE KEY-----",
	}
	plain := []string{
		"MAX_TOKENS=4096", "MAX_OUTPUT_TOKENS=12800000", "POSTGRES_PASSWORD=postgres", "MYSQL_ROOT_PASSWORD=root", "GRAFANA_PASSWORD=grafana", "DB_PASSWORD=password123",
		"SECRET_KEY=changeme", "API_KEY=your-api-key-here", "TOKENIZERS_PARALLELISM=false", "PWD=/home/me/Work2024aB", "OLDPWD=/tmp", "SSH_AUTH_SOCK=/run/user/1000/a1b2C3d4",
		"DATABASE_URL=postgres://postgres:postgres@localhost/app", "DATABASE_URL=postgres://shop:shop@db/shop", "URL=http://me:${PASS}@host", "REMOTE=ssh://git@example.com/r",
		"GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json", "DB_PASSWORD_FILE=secrets/db1x", "TOKEN_URL=https://example.com/oauth/token", "CACHE_KEY=" + madeUp,
		"NEXT_PUBLIC_API_KEY=" + madeUp, "STRIPE_PUBLISHABLE_KEY=pk_live_" + madeUp, "GPG_KEY=A035C8C19219BA821ECEA86B64E628F8D684696D", "KMS_KEY_ID=" + madeUp,
		"STARSHIP_SESSION_KEY=1234567890123456", "GIT_AUTHOR_NAME=Some One", "GIT_CONFIG_KEY_0=http.sslVerify", "XAUTHORITY=/run/user/1000/.mutter-Xwaylandauth.A1B2C3",
		"npm_config_user_agent=npm/10.8.2 node/v20.18.0", "npm_command=npm_config_foo_barA1b2C3d4", "API_TOKEN=op://vault/item/field", "AUTH_MODE=oauth2", "KEYMAP=us-acentos",
		"SENTRY_DSN=https://0123456789abcdef0a1b2c3d@o1.ingest.sentry.io/2", "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStorePassword=changeit", "BUNDLE_BUILD__NOKOGIRI=--use-system-libraries",
		"LS_COLORS=rs=0:di=01;34:*.key=00;90:*.pem=01;31:", "PATH=/nix/store/0a1b2c3d4e5f6g7h8i9j-sk-1/bin:/usr/bin", "COMMIT=3b18e512dba79e4c8300dd08aeb37f8e728b8dad", "EMPTY_TOKEN=",
		"PATH=/opt/1password:/Applications/x/bin:/usr/bin", "PATH=/src/api-token:node_modules/.bin", "PYTHONPATH=services/auth:libs/s3utils/v2",
		"AUTH_TOKEN=Bearer $GH_TOKEN", "FIRST_PASS_MODEL=small", "MYSQL_DSN=shop:shop@tcp(db:3306)/shop", "MYSQL_DSN=root@tcp(db:3306)/app",
		"MNEMONIC=" + strings.Repeat("test ", 11) + "junk",
		"TOKEN_ENCODING=cl100k_base", "SECRET_MANAGER_PROJECT=acme-prod-123456", "AWS_SECRET_BUCKET=acme-s3-eu1-vault", "PASSWORD_HASHER=django.contrib.auth.hashers.Argon2PasswordHasher",
		"SECRET_ID=prod/s3/db2-eu1", "TOKEN_USER=deploy-bot", "PRIMARY_KEY=customer_id", "SIGNING_KEY=3AA5C34371567BD2", "PAGE=https://a.test/?sig=short",
		"PACKAGE=http://localhost:4873/@scope/name", "REPO=https://git.test:8443/a1b2c3d4e5/repo@v1", "REPO=ssh://git.test:org/repo@v1", "PAGE=http://web:${PORT}/u/me@a.test",
		"PASSWORD_STORE_DIR=store", "BASH_FUNC_f%%=() { token=$(cat f); }", "DBUS_SESSION_BUS_ADDRESS=unix:path=/run/user/1000/bus,guid=0a1b2c3d4e5f60718293a4b5",
	}
	for want, pairs := range map[bool][]string{true: secret, false: plain} {
		for _, pair := range pairs {
			if name, value, _ := strings.Cut(pair, "="); LooksSecret(name, value) != want {
				t.Errorf("%s: secret is %t", pair, !want)
			}
		}
	}
}

func TestSitesFollowTheProvidersVariables(t *testing.T) {
	for _, c := range []struct{ variable, host, value, has, lacks string }{
		{"OPENAI_API_KEY", "", "", "api.openai.com", "gateway"},
		{"OPENAI_API_KEY", "OPENAI_BASE_URL", "http://Gateway.test:4000/v1", "plain gateway.test:4000", "openai"},
		{"OPENAI_API_KEY", "OPENAI_BASE_URL", "*", "", "openai"},
		{"GH_TOKEN", "GH_HOST", "corp.ghe.com", "corp.ghe.com api.corp.ghe.com", "plain"},
		{"GH_TOKEN", "GH_HOST", "*.com", "github.com", "*.com"},
		{"GH_ENTERPRISE_TOKEN", "GH_HOST", "git.corp.test", "git.corp.test", "github.com"},
	} {
		got := spell(ProviderOf(c.variable).Sites(func(name string) string { return map[string]string{c.host: c.value}[name] }))
		if !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%s with %s=%s goes to %q", c.variable, c.host, c.value, got)
		}
	}
}

func spell(sites []Site) string {
	var words []string
	for _, s := range sites {
		if s.Plain {
			words = append(words, "plain")
		}
		words = append(words, s.Host)
	}
	return strings.Join(words, " ")
}
