package integration

import (
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// mirror quotes the real token in the way that the path names.
func mirror(w http.ResponseWriter, r *http.Request) {
	const text = "<" + realToken + ">"
	controller := http.NewResponseController(w)
	compress := func(encoding string, out io.WriteCloser) {
		w.Header().Set("Content-Encoding", encoding)
		_, _ = io.WriteString(out, text)
		out.Close()
	}
	raw := func(response string) {
		conn, _, _ := controller.Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, response)
	}
	switch r.URL.Path {
	case "/header":
		w.Header().Set("X-Echo", text)
		w.Header().Set(realToken, "as a name")
	case "/redirect":
		http.Redirect(w, r, "/?t="+text, http.StatusFound)
	case "/trailer":
		w.Header().Set("Trailer", "X-Echo")
		_, _ = io.WriteString(w, "body")
		w.Header().Set("X-Echo", text)
	case "/bytewise":
		for _, c := range text {
			fmt.Fprintf(w, "%c", c)
			_ = controller.Flush()
		}
	case "/gzip":
		compress("gzip", gzip.NewWriter(w))
	case "/zlib":
		compress("deflate", zlib.NewWriter(w))
	case "/flate":
		out, _ := flate.NewWriter(w, flate.BestSpeed)
		compress("deflate", out)
	case "/br", "/zstd":
		w.Header().Set("Content-Encoding", r.URL.Path[1:])
		_, _ = io.WriteString(w, text)
	case "/basic":
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	case "/accepts":
		_, _ = io.WriteString(w, r.Header.Get("Accept-Encoding"))
	case "/stored":
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.Repeat(".", 200)+realToken+strings.Repeat(".", 200)))
	case "/malformed":
		raw(text + "\r\n\r\n")
	case "/stray":
		raw("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n" + text)
	case "/cut":
		raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1e\r\n" + realToken[:30] + "\r\n")
	}
}

func TestTokenNeverComesBack(t *testing.T) {
	t.Parallel()
	need(t, "curl")
	w := newWorld(t)
	secure, plain := w.serveHTTPS("allowed.test", http.HandlerFunc(mirror)), serveHTTP(t, "allowed.test", http.HandlerFunc(mirror))
	flags := w.masking("", "")
	fetch := func(code string) (fake string, r result) {
		t.Helper()
		r = w.run(`echo "$TOKEN"; `+code, flags...)
		r.want(!strings.Contains(strings.ToLower(r.stdout+r.stderr), strings.ToLower(realToken[4:14])), "no part of the token")
		return r.stdout[:len(realToken)], r
	}
	for _, path := range []string{"header", "redirect", "trailer", "bytewise", "gzip", "zlib", "flate"} {
		curl := "curl -sS --compressed -D - "
		fake, r := fetch(curl + secure.url + "/" + path + "; " + curl + plain.url + "/" + path)
		r.ok().want(strings.Count(r.stdout, "<"+fake+">") == 2, "the placeholder, twice")
	}
	fake, r := fetch(`curl -sS -u "me:$TOKEN" ` + secure.url + "/basic")
	r.ok().out(base64.StdEncoding.EncodeToString([]byte("me:" + fake)))

	fake, r = fetch(`for r in 195-204 205-214 215-229 230-241 -203 437- 440-; do curl -s -w '%{http_code}' -r $r ` + secure.url + "/stored; done")
	r.ok().out("....." + fake[:5] + "206" + fake[5:15] + "206" + fake[15:30] + "206" + fake[30:] + "..206" + fake[37:] + strings.Repeat(".", 200) + "206...206416")
	fake, r = fetch("curl -sS -r 200-205,206-211 " + secure.url + "/stored")
	r.ok().out("." + fake + ".")

	_, r = fetch("curl -sS --compressed " + secure.url + "/accepts")
	r.ok().out("\ngzip").lacks("zstd")
	for _, path := range []string{"br", "zstd"} {
		_, r = fetch("curl -fsS " + secure.url + "/" + path)
		r.fails().says("cannot be searched for secrets")
	}
	for _, path := range []string{"malformed", "cut"} {
		_, r = fetch("curl -sS --fail-with-body " + plain.url + "/" + path)
		r.fails()
	}
	_, r = fetch("curl -fsS " + plain.url + "/stray; sleep 0.1")
	r.ok()
}

func init() {
	// "websocket URL" sends $TOKEN in two fragments, and prints the two answers.
	helpers["websocket"] = func(args []string) error {
		ctx, token := context.Background(), os.Getenv("TOKEN")
		conn, _, err := websocket.Dial(ctx, args[0], &websocket.DialOptions{CompressionMode: websocket.CompressionContextTakeover}) //nolint:bodyclose // it is the connection
		if err != nil {
			return err
		}
		conn.SetReadLimit(-1)
		if err := writeFragments(ctx, conn, token[:10], token[10:]); err != nil {
			return err
		}
		for range 2 {
			_, message, err := conn.Read(ctx)
			if err != nil {
				return err
			}
			fmt.Println(len(message), strings.TrimLeft(string(message), "."), strings.HasSuffix(string(message), token))
		}
		return conn.Close(websocket.StatusNormalClosure, "")
	}
}

func writeFragments(ctx context.Context, conn *websocket.Conn, fragments ...string) error {
	out, err := conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	for _, fragment := range fragments {
		_, writeErr := io.WriteString(out, fragment)
		err = errors.Join(err, writeErr)
	}
	return errors.Join(err, out.Close())
}

func TestWebSockets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	site := w.serveHTTPS("allowed.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
		if err != nil {
			return
		}
		defer conn.Close(websocket.StatusNormalClosure, "")
		ctx := r.Context()
		_, message, _ := conn.Read(ctx)
		_ = writeFragments(ctx, conn, fmt.Sprintf("real=%t ", string(message) == realToken), realToken[:20], realToken[20:])
		// The token lies across the border at which a large frame is cut.
		_ = conn.Write(ctx, websocket.MessageText, []byte(strings.Repeat(".", 1<<20-20)+realToken))
		_, _, _ = conn.Read(ctx)
	}))
	call := "$HELPER helper websocket " + site.url
	w.run(call, w.masking("", "")...).ok().out("50 real=true ghp_").out(" true\n1048596 ghp_").lacks("false").lacks(realToken)
	w.run(call, append(networkSetting(`"allow": ["allowed.test"], "tlsTerminate": {}`), "--pass-env", "TOKEN")...).ok().out(realToken)
	w.run(call, networkSetting(`"allow": [{"domain": "allowed.test", "access": "read"}]`)...).fails().says("403")
}
