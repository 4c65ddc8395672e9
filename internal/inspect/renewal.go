package inspect

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strings"

	"sbx/internal/secrets"
)

// maxRenewal bounds the request and the response of a renewal, which are read whole.
const maxRenewal = 64 << 10

// takeRenewal replaces a request that renews a masked sign-in with the vault's own. For any other it returns nil.
func (x *exchange) takeRenewal() (*secrets.Renewal, error) {
	given := x.req
	renewal := x.Vault.RenewalAt(x.conn.Target, given.URL.Path)
	if renewal == nil || !x.conn.Secure || given.Method != http.MethodPost {
		return nil, nil
	}
	start, err := io.ReadAll(io.LimitReader(given.Body, maxRenewal))
	if err != nil {
		return nil, err
	}
	form := renewal.Request(string(start))
	x.req = given.Clone(given.Context())
	if form == "" || len(start) == maxRenewal {
		x.req.Body, x.req.Trailer = io.NopCloser(io.MultiReader(bytes.NewReader(start), given.Body)), given.Trailer
		return nil, nil
	}
	x.req.URL, x.req.Header = &url.URL{Path: given.URL.Path}, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	x.req.Body, x.req.ContentLength, x.req.Trailer = io.NopCloser(strings.NewReader(form)), int64(len(form)), nil
	return renewal, nil
}

// respondRenewed passes on the vault's version of a renewal's response.
func (x *exchange) respondRenewed(renewal *secrets.Renewal, resp *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxRenewal))
	if err != nil {
		return err
	}
	if body, err = renewal.Response(body); err != nil {
		return x.refusal(err.Error(), "start the agent once outside the sandbox")
	}
	return x.respond(&http.Response{
		StatusCode: resp.StatusCode, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	})
}
