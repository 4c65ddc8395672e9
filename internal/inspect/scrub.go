package inspect

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"log"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

// askForScrubbable leaves a server no reason to answer in a form that cannot be searched.
func (x *exchange) askForScrubbable(h http.Header) {
	if x.req.Method == http.MethodGet {
		x.wanted = widenRange(h, x.scrub.Longest())
	}
	encoding := "identity"
	if x.wanted == nil && httpguts.HeaderValuesContainsToken(h["Accept-Encoding"], "gzip") {
		encoding = "gzip"
	}
	h.Set("Accept-Encoding", encoding)
	h.Del("Sec-Websocket-Extensions")
	h.Del("Grpc-Accept-Encoding")
	h.Del("Connect-Accept-Encoding")
}

func (x *exchange) unscrubbable(what string) error {
	return x.refusal("the response cannot be searched for secrets: "+what, "list the host in tlsTerminate.excludeDomains, if it needs no secret")
}

// scrubbed returns the body with no real value in it, and makes resp describe that.
func (x *exchange) scrubbed(resp *http.Response) (io.Reader, error) {
	for _, name := range []string{"Grpc-Encoding", "Connect-Content-Encoding"} {
		if encoding := resp.Header.Get(name); encoding != "" && encoding != "identity" {
			return nil, x.unscrubbable("its messages are compressed")
		}
	}
	var body io.Reader = resp.Body
	partial := resp.StatusCode == http.StatusPartialContent
	switch encoding := strings.ToLower(strings.Join(resp.Header["Content-Encoding"], ",")); {
	case encoding == "" || encoding == "identity":
	case !partial && (encoding == "gzip" || encoding == "x-gzip" || encoding == "deflate"):
		body = &inflater{src: bufio.NewReader(body), gzip: encoding != "deflate"}
		for _, name := range []string{"Content-Encoding", "Content-Length", "Content-Md5", "Content-Digest", "Digest"} {
			resp.Header.Del(name)
		}
	default:
		return nil, x.unscrubbable("it has a Content-Encoding that was not asked for")
	}
	body = replacing(x.scrub, body, resp.Header)
	if !partial {
		return body, nil
	}
	if body = x.wanted.narrow(resp, body); body == nil {
		return nil, x.unscrubbable("it is a part that was not asked for")
	}
	return body, nil
}

// An inflater starts on the first read, so that a response's header need not wait for its body.
type inflater struct {
	src  *bufio.Reader
	gzip bool
	out  io.Reader
}

func (f *inflater) Read(p []byte) (int, error) {
	if f.out == nil {
		out, err := f.start()
		if err != nil {
			return 0, err
		}
		f.out = out
	}
	return f.out.Read(p)
}

func (f *inflater) start() (io.Reader, error) {
	first, err := f.src.Peek(1)
	switch {
	case err != nil:
		return nil, err
	case f.gzip:
		return gzip.NewReader(f.src)
	case first[0]&0x0f == 8: // RFC 1950, section 2.2
		return zlib.NewReader(f.src)
	}
	return flate.NewReader(f.src), nil // what some servers call deflate (RFC 9110, section 8.4.1.2)
}

var silenced sync.Once

// silenceTransports drops one message of the standard logger. With it net/http
// quotes whatever a server sends after its response, and no option turns it off.
func silenceTransports() {
	silenced.Do(func() { log.SetOutput(withoutStrayResponses{log.Writer()}) })
}

type withoutStrayResponses struct{ io.Writer }

func (w withoutStrayResponses) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Unsolicited response received")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
