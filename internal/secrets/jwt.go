package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"sbx/internal/wellknown"
)

// disguiseJWT makes a well-formed token (RFC 7519) of the same length, with the
// same header and a random signature. It returns nil if token is not one, or has none of the claims.
func disguiseJWT(token string, claims []string) []*secret {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	_, header := decodeObject(parts[0])
	payload, fields := decodeObject(parts[1])
	signature, err := base64.RawURLEncoding.DecodeString(parts[2])
	if header["alg"] == nil || fields == nil || err != nil || strings.ContainsAny(token, "\r\n") {
		return nil
	}
	var inner []*secret
	if claims == nil {
		payload = blankPayload(len(payload), fields["exp"])
	} else if inner = maskClaims(payload, claims); inner == nil {
		return nil
	}
	fakeSignature := base64.RawURLEncoding.EncodeToString([]byte(randomText(len(signature))))
	fake := parts[0] + "." + base64.RawURLEncoding.EncodeToString(payload) + "." + fakeSignature
	// The signature is the part that cannot be guessed, should it come back alone.
	inner = append(inner, &secret{real: parts[2], fake: fakeSignature})
	return append([]*secret{{real: token, fake: fake}}, slices.DeleteFunc(inner, func(s *secret) bool { return len(s.real) < wellknown.MinLength })...)
}

func decodeObject(part string) (data []byte, fields map[string]json.RawMessage) {
	data, err := base64.RawURLEncoding.DecodeString(part)
	if err != nil || json.Unmarshal(data, &fields) != nil {
		return nil, nil
	}
	return data, fields
}

// blankPayload keeps only the expiry, by which clients decide whether to use a token.
func blankPayload(size int, expiry json.RawMessage) []byte {
	start, end := `{"sub":"`, `"}`
	if withExpiry := `{"exp":` + string(expiry) + `,"sub":"`; expiry != nil && len(withExpiry+end) <= size {
		start = withExpiry
	}
	if len(start+end) > size {
		return []byte("{" + strings.Repeat(" ", size-len("{}")) + "}")
	}
	return []byte(start + randomText(size-len(start+end)) + end)
}

// maskClaims overwrites the named top-level strings of payload, which is a valid object.
func maskClaims(payload []byte, claims []string) []*secret {
	var masked []*secret
	decoder := json.NewDecoder(bytes.NewReader(slices.Clone(payload)))
	_, _ = decoder.Token()
	for decoder.More() {
		key, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)
		if name, _ := key.(string); slices.Contains(claims, name) && value[0] == '"' {
			s := &secret{real: string(value[1 : len(value)-1])}
			s.fake = placeholder(s.real)
			copy(payload[int(decoder.InputOffset())-len(value)+1:], s.fake)
			masked = append(masked, s)
		}
	}
	return masked
}
