package secrets

import (
	"net/http"
	"strings"
	"testing"

	"sbx/profile"
)

func awsVault(t *testing.T, id, key string, credentials profile.Credentials) *Vault {
	t.Helper()
	credentials.MaskEnv = []profile.Mask{
		{Rule: profile.Rule{Text: "AWS_ACCESS_KEY_ID"}, InjectHosts: onlyTo("*.amazonaws.com")}, {Rule: profile.Rule{Text: "AWS_SECRET_ACCESS_KEY"}},
	}
	policy := &profile.Policy{Credentials: credentials, Network: profile.Network{Allow: []profile.HostRule{{Pattern: onlyTo("*")[0]}}}}
	v, err := Open(policy, profile.Environ{"AWS_ACCESS_KEY_ID=" + id, "AWS_SECRET_ACCESS_KEY=" + key})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// The examples are AWS's: two from its Signature Version 4 test suite, and three
// from "Signature Calculations for the Authorization Header" in the S3 API reference.
func TestPublishedSignatures(t *testing.T) {
	type account struct{ id, key, scope, date string }
	suite := account{"AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", "/20150830/us-east-1/service/aws4_request", "20150830T123600Z"}
	s3 := account{"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "/20130524/us-east-1/s3/aws4_request", "20130524T000000Z"}
	const bucket, empty = "https://examplebucket.s3.amazonaws.com", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	for _, c := range []struct {
		account
		method, url, body, signed, want string
		header                          http.Header
	}{
		{suite, "GET", "https://example.amazonaws.com/", "", "host;x-amz-date", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31", http.Header{}},
		{suite, "GET", "https://example.amazonaws.com/?Param2=value2&Param1=value1", "", "host;x-amz-date", "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500", http.Header{}},
		{s3, "GET", bucket + "/test.txt", "", "host;range;x-amz-content-sha256;x-amz-date", "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41",
			http.Header{"Range": {"bytes=0-9"}, payloadHeader: {empty}}},
		{s3, "GET", bucket + "/?max-keys=2&prefix=J", "", "host;x-amz-content-sha256;x-amz-date", "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7",
			http.Header{payloadHeader: {empty}}},
		{s3, "PUT", bucket + "/test%24file.text", "Welcome to Amazon S3.", "date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class", "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd",
			http.Header{"Date": {"Fri, 24 May 2013 00:00:00 GMT"}, "X-Amz-Storage-Class": {"REDUCED_REDUNDANCY"}, payloadHeader: {"44ce7dd67c959e0d3524ffac1771dfbba87d2b6b4b4e99e42034a8b803f8b072"}}},
	} {
		v := awsVault(t, c.id, c.key, profile.Credentials{})
		authorization := func(id, signature string) string {
			return sigV4 + " Credential=" + id + c.scope + ", SignedHeaders=" + c.signed + ", Signature=" + signature
		}
		req, _ := http.NewRequest(c.method, c.url, strings.NewReader(c.body))
		req.Header = c.header
		req.Header.Set("X-Amz-Date", c.date)
		req.Header.Set("Accept", "not signed")
		req.Header.Set("Authorization", authorization(v.Env.Get("AWS_ACCESS_KEY_ID"), "00"))
		if s, err := v.AWSSignature(req, host("other.test")); s != nil || err != nil {
			t.Errorf("signed for another host: %v", err)
		}
		s, err := v.AWSSignature(req, host(req.Host))
		if err != nil || s == nil {
			t.Fatalf("%s: no signature: %v", c.url, err)
		}
		if err := s.Sign(req); err != nil || req.Header.Get("Authorization") != authorization(c.id, c.want) || req.URL.String() != c.url {
			t.Errorf("%s: %s, %v", req.URL, req.Header.Get("Authorization"), err)
		}
		if key := v.Env.Get("AWS_SECRET_ACCESS_KEY"); v.Injector(host(req.Host)).Replace(key) != key {
			t.Error("the signing key would travel")
		}
	}
}

func TestUnsignableRequests(t *testing.T) {
	for _, pass := range []bool{false, true} {
		v := awsVault(t, "AKIAIOSFODNN7EXAMPLE", token, profile.Credentials{PassStreaming: pass, PassPresigned: pass, PassSigV4A: pass})
		credential := "Credential=" + v.Env.Get("AWS_ACCESS_KEY_ID") + "/20130524/us-east-1/s3/aws4_request"
		for kind, c := range map[string]struct{ query, authorization, payload string }{
			"presigned": {"X-Amz-" + credential, "", ""},
			"sigv4a":    {"", sigV4A + " " + credential, ""},
			"streaming": {"", sigV4 + " " + credential, "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"},
		} {
			req, _ := http.NewRequest(http.MethodPut, "https://s3.amazonaws.com/?"+c.query, nil)
			req.Header = http.Header{"Authorization": {c.authorization}, payloadHeader: {c.payload}}
			if s, err := v.AWSSignature(req, host(req.Host)); s != nil || (err == nil) != pass || err != nil && !strings.Contains(err.Error(), kind) {
				t.Errorf("%s, passthrough %t: %v", kind, pass, err)
			}
		}
	}
}
