package secrets

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"sbx/netproxy/hostport"
	"sbx/profile"
)

const (
	// maxSignedBody bounds a body that has to be hashed before it is sent.
	maxSignedBody = 64 << 20

	awsSecretKey  = "AWS_SECRET_ACCESS_KEY"
	sigV4         = "AWS4-HMAC-SHA256"
	sigV4A        = "AWS4-ECDSA-P256-SHA256"
	payloadHeader = "X-Amz-Content-Sha256"
)

// A signer is an AWS key whose two halves are both masked.
type signer struct{ id, key *secret }

// pairAWS finds the signers among the variables that are masked whole.
func (v *Vault) pairAWS(whole map[string]*secret, env profile.Environ) error {
	usual := profile.AWSPair{KeyID: "AWS_ACCESS_KEY_ID", SecretKey: awsSecretKey, SessionToken: "AWS_SESSION_TOKEN"}
	pairs := v.policy.Credentials.AWSPairs
	named := map[string]bool{}
	for _, p := range pairs {
		for _, name := range []string{p.KeyID, p.SecretKey, p.SessionToken} {
			switch {
			case name == "":
			case named[name]:
				return invalid(p.Rule, fmt.Errorf("%s fills more than one slot", name), "")
			case whole[name] == nil && env.Get(name) != "":
				return invalid(p.Rule, fmt.Errorf("%s is not masked whole", name), `list it in credentials.envVars with "mode": "mask", and no extract or decode`)
			}
			named[name] = true
		}
	}
	if !named[usual.KeyID] && !named[usual.SecretKey] && !named[usual.SessionToken] {
		pairs = append(slices.Clip(pairs), usual)
		switch key, id := whole[usual.SecretKey], env.Get(usual.KeyID); {
		case key == nil || whole[usual.KeyID] != nil || v.isLogin(key) && id == "":
		case v.isLogin(key):
			whole[usual.KeyID] = &secret{real: id, fake: id, hosts: key.hosts} // the user has let the ID through
		default:
			v.Notices = append(v.Notices, profile.Notice{Text: "AWS requests cannot be signed with " + usual.SecretKey + " alone masked", Hint: "mask " + usual.KeyID + " too"})
		}
	}
	for _, p := range pairs {
		id, key, token := whole[p.KeyID], whole[p.SecretKey], whole[p.SessionToken]
		if key != nil && !key.listed {
			key.hosts = nil // it signs, and never travels
		}
		if id == nil || key == nil {
			continue
		}
		if token != nil && !token.listed {
			token.hosts = id.hosts
		}
		v.signers = append(v.signers, signer{id, key})
	}
	return nil
}

// A Signature is that of a request which was signed with placeholders.
type Signature struct {
	signer
	region, service string
	headers         []string
}

// AWSSignature returns the signature that req needs in place of its own, or nil
// if it needs none. An error is a *[profile.Error], and refuses the request.
func (v *Vault) AWSSignature(req *http.Request, to hostport.Host) (*Signature, error) {
	if len(v.signers) == 0 {
		return nil, nil
	}
	algorithm, rest, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	fields := map[string]string{}
	for field := range strings.SplitSeq(rest, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[name] = value
	}
	scope := strings.Split(fields["Credential"], "/") // key ID, date, region, service, "aws4_request"
	allowed := &v.policy.Credentials
	for _, s := range v.signers {
		switch {
		case !s.id.goesTo(to):
		case strings.HasPrefix(req.URL.Query().Get("X-Amz-Credential"), s.id.fake+"/"):
			return nil, unsignable(allowed.PassPresigned, "presigned")
		case scope[0] != s.id.fake:
		case algorithm == sigV4A:
			return nil, unsignable(allowed.PassSigV4A, "sigv4a")
		case strings.HasPrefix(req.Header.Get(payloadHeader), "STREAMING-AWS4-"):
			return nil, unsignable(allowed.PassStreaming, "streaming")
		case algorithm != sigV4 || len(scope) != 5:
			return nil, &profile.Error{Err: errors.New("the AWS signature is malformed")}
		default:
			return &Signature{s, scope[2], scope[3], strings.Split(fields["SignedHeaders"], ";")}, nil
		}
	}
	return nil, nil
}

func unsignable(pass bool, kind string) error {
	if pass {
		return nil
	}
	return &profile.Error{
		Err:  fmt.Errorf("a %s AWS request cannot be signed again", kind),
		Hint: fmt.Sprintf(`credentials.sigv4.%s: "passthrough" sends it with the placeholder's signature`, kind),
	}
}

// Sign signs req with the real key, over the headers that the client signed, as they are now.
func (s *Signature) Sign(req *http.Request) error {
	when, err := time.Parse("20060102T150405Z", req.Header.Get("X-Amz-Date"))
	if err != nil {
		return &profile.Error{Err: errors.New("the AWS request has no valid X-Amz-Date")}
	}
	hash := req.Header.Get(payloadHeader)
	if hash == "" {
		if hash, err = hashBody(req); err != nil {
			return err
		}
	}
	// The SDK signs every header that it is shown, and rewrites the query.
	url := *req.URL
	signed := &http.Request{Method: req.Method, URL: &url, Host: req.Host, Header: http.Header{}}
	for _, name := range s.headers {
		if name == "content-length" {
			signed.ContentLength = req.ContentLength
		} else if values := req.Header.Values(name); values != nil {
			signed.Header[http.CanonicalHeaderKey(name)] = values
		}
	}
	credentials := aws.Credentials{AccessKeyID: s.id.real, SecretAccessKey: s.key.real}
	err = v4.NewSigner().SignHTTP(req.Context(), credentials, signed, hash, s.service, s.region, when, func(o *v4.SignerOptions) {
		o.DisableURIPathEscaping = slices.Contains([]string{"s3", "s3express", "s3-outposts", "s3-object-lambda"}, s.service)
	})
	req.Host = signed.Host
	req.Header.Set("Authorization", signed.Header.Get("Authorization"))
	return err
}

func hashBody(req *http.Request) (string, error) {
	var body []byte
	if req.Body != nil {
		var err error
		if req.ContentLength <= maxSignedBody {
			body, err = io.ReadAll(io.LimitReader(req.Body, maxSignedBody+1))
		}
		if err != nil {
			return "", err
		}
		if max(req.ContentLength, int64(len(body))) > maxSignedBody {
			return "", &profile.Error{Err: fmt.Errorf("an AWS request of more than %d MiB needs the header %s", maxSignedBody>>20, payloadHeader)}
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:]), nil
}
