package inspect

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

const copyBuffer = 64 << 10

var copyBuffers sync.Pool // of *[copyBuffer]byte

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

func (x *exchange) respond(resp *http.Response) error {
	var body io.Reader = resp.Body
	bodiless := x.req.Method == http.MethodHead || resp.StatusCode == http.StatusNotModified || resp.ContentLength == 0
	if !x.scrub.IsEmpty() && !bodiless {
		var err error
		if body, err = x.scrubbed(resp); err != nil {
			return err
		}
	}
	h := x.w.Header()
	h["Content-Type"], h["Date"] = nil, nil // or net/http makes them up
	x.copyFields(h, "", endToEnd(resp.Header))
	for name := range resp.Trailer {
		if !x.scrub.MatchesAnyCase(name) {
			h.Add("Trailer", name)
			h.Del("Content-Length") // HTTP/1 has trailers only after chunks
		}
	}
	x.closeIfUploading()
	x.w.WriteHeader(resp.StatusCode)
	if !bodiless && x.stream(body) != nil {
		panic(http.ErrAbortHandler) // net/http's way to keep a cut body from looking whole
	}
	x.copyFields(h, http.TrailerPrefix, resp.Trailer)
	return nil
}

func (x *exchange) copyFields(to http.Header, prefix string, from http.Header) {
	for name, values := range from {
		if x.scrub.MatchesAnyCase(name) { // a name has lost its case
			continue
		}
		for _, value := range values {
			to[prefix+name] = append(to[prefix+name], x.scrub.Replace(value))
		}
	}
}

// stream sends each piece on as it comes.
func (x *exchange) stream(body io.Reader) error {
	buf, ok := copyBuffers.Get().(*[copyBuffer]byte)
	if !ok {
		buf = new([copyBuffer]byte)
	}
	defer copyBuffers.Put(buf)
	controller := http.NewResponseController(x.w)
	for {
		if err := controller.Flush(); err != nil {
			return err
		}
		n, readErr := body.Read(buf[:])
		if _, err := x.w.Write(buf[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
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
	if body = replacing(x.scrub, body, resp.Header); !partial {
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
