package inspect

import (
	"errors"
	"io"
	"net/http"
	"sync"
)

const copyBuffer = 64 << 10

var copyBuffers sync.Pool // of *[copyBuffer]byte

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
