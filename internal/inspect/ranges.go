package inspect

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// Ranges could fetch a stored secret in pieces that are each too short to be
// recognised. So a wider range is fetched and scrubbed, and then cut to size.

// A byteRange is one range of RFC 9110, section 14.1.2.
type byteRange struct {
	first, last int64
	// suffix, if not 0, stands for that many bytes at the end.
	suffix int64
	margin int64
}

const openEnd = math.MaxInt64 / 2

// widenRange adds margin to both ends of a request's range, and returns the
// original. It removes what is not a single range, which a server may ignore too.
func widenRange(h http.Header, margin int) *byteRange {
	spec, ok := strings.CutPrefix(strings.Join(h["Range"], ","), "bytes=")
	h.Del("Range")
	from, to, hasDash := strings.Cut(spec, "-")
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	r := &byteRange{first: int64(first), last: int64(last), margin: int64(margin)}
	switch {
	case !ok || !hasDash:
		return nil
	case from == "" && lastErr == nil && last > 0:
		r.suffix, r.last = r.last, openEnd
		h.Set("Range", fmt.Sprintf("bytes=-%d", r.suffix+r.margin))
	case firstErr == nil && to == "":
		r.last = openEnd
		h.Set("Range", fmt.Sprintf("bytes=%d-", max(0, r.first-r.margin)))
	case firstErr == nil && lastErr == nil && first <= last:
		h.Set("Range", fmt.Sprintf("bytes=%d-%d", max(0, r.first-r.margin), r.last+r.margin))
	default:
		return nil
	}
	return r
}

// narrow cuts a partial response back to r. It returns nil if no range was
// asked for, or the response lacks the margins.
func (r *byteRange) narrow(resp *http.Response, body io.Reader) io.Reader {
	if r == nil {
		return nil
	}
	var start, end, size int64
	if _, err := fmt.Sscanf(resp.Header.Get("Content-Range"), "bytes %d-%d/%d", &start, &end, &size); err != nil {
		return nil
	}
	first, last := r.first, min(r.last, size-1)
	if r.suffix > 0 {
		first = max(0, size-r.suffix)
	}
	if end < size-1 {
		last = min(last, end-r.margin) // a server may send less than it was asked for
	}
	switch {
	case first >= size:
		resp.StatusCode, resp.Header = http.StatusRequestedRangeNotSatisfiable, http.Header{"Content-Range": {fmt.Sprintf("bytes */%d", size)}}
		return http.NoBody
	case start < 0 || start > max(0, first-r.margin) || last < first:
		return nil
	}
	if _, err := io.CopyN(io.Discard, body, first-start); err != nil {
		return nil
	}
	resp.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, last, size))
	resp.Header.Set("Content-Length", strconv.FormatInt(last-first+1, 10))
	resp.Header.Del("Content-Md5")
	resp.Header.Del("Content-Digest")
	// Reading the last margin too leaves the connection fit to be used again.
	return io.MultiReader(io.LimitReader(body, last-first+1), drain{io.LimitReader(body, r.margin+1)})
}

type drain struct{ rest io.Reader }

func (d drain) Read([]byte) (int, error) {
	_, _ = io.Copy(io.Discard, d.rest) // the client has all that it asked for
	return 0, io.EOF
}
