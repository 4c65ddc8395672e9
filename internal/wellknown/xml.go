package wellknown

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// An element's value is its text, or else its attribute "value". Its key is its name.
type element struct {
	entry
	parent   *element
	children []*element
	// label is its attribute "key".
	label string
}

func (e *element) child(name string) string {
	for _, c := range e.children {
		if c.key == name {
			return c.value
		}
	}
	return ""
}

// readXML returns every element, as far as the text is valid.
func readXML(text string) (all []*element) {
	// Older files are in Latin-1. The decoder takes only UTF-8, and no byte may move.
	bytes := []byte(text)
	if !utf8.ValidString(text) {
		for i, c := range bytes {
			bytes[i] = min(c, '~')
		}
	}
	decoder := xml.NewDecoder(strings.NewReader(string(bytes)))
	decoder.Strict, decoder.CharsetReader = false, func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	for open := new(element); ; {
		start := int(decoder.InputOffset())
		next, err := decoder.RawToken()
		end := int(decoder.InputOffset())
		switch next := next.(type) {
		case xml.StartElement:
			e := &element{entry: entry{key: next.Name.Local}, parent: open}
			e.readAttributes(next.Attr, text[:end], start)
			open.children, all, open = append(open.children, e), append(all, e), e
		case xml.CharData:
			if value := strings.TrimSpace(string(next)); value != "" {
				if open.value == "" {
					open.start = past(text, start, " \t\r\n")
				}
				open.value, open.end = open.value+value, len(strings.TrimRight(text[:end], " \t\r\n"))
			}
		case xml.EndElement:
			if open.parent != nil {
				open = open.parent
			}
		}
		if err != nil {
			return all
		}
	}
}

// readAttributes reads those of the tag that is at start, and with which text ends.
func (e *element) readAttributes(attributes []xml.Attr, text string, start int) {
	for _, a := range attributes {
		open := until(text, start, `"'`)
		if open == len(text) {
			return
		}
		end := until(text, open+1, text[open:open+1])
		if start = min(end+1, len(text)); a.Name.Local == "key" {
			e.label = a.Value
		} else if a.Name.Local == "value" {
			e.value, e.start, e.end = a.Value, open+1, end
		}
	}
}

// mavenSecrets sends a server's password to the mirrors and repositories that have its ID. One that
// only a project's pom.xml names gets none, since a command can write any address there.
func mavenSecrets(all []*element, beside func(string) string) (found []Secret) {
	sites := map[string][]Site{"github": sitesAt("maven.pkg.github.com")}
	for _, e := range all {
		if id := e.child("id"); e.key == "mirror" || e.key == "repository" || e.key == "pluginRepository" {
			sites[id] = append(sites[id], siteOf(e.child("url"))...)
		}
	}
	for _, e := range all {
		server := e.parent
		for server != nil && server.key != "server" {
			server = server.parent
		}
		isHeader := e.key == "value" && sortOf(e.parent.child("name")) != ordinary
		if server == nil || e.key != "password" && !isHeader {
			continue
		}
		login := e.entry
		if scheme, rest, _ := strings.Cut(e.value, " "); isHeader && isScheme(scheme) && e.end-e.start == len(e.value) {
			login.start, login.value = e.start+len(scheme)+1, rest
		} else if strings.Contains(e.value, "{") && !strings.Contains(e.value, "${") {
			login.value = decryptMaven(e.value, readXML(beside("settings-security.xml")))
		}
		found = append(found, login.login(sites[server.child("id")])...)
	}
	return found
}

// decryptMaven undoes `mvn --encrypt-password`, whose key any reader of the other file has. It returns any other value as it is.
func decryptMaven(value string, security []*element) string {
	for _, e := range security {
		if e.key == "master" {
			return decryptPlexus(value, decryptPlexus(e.value, "settings.security"))
		}
	}
	return value
}

// decryptPlexus reads "{BASE64}", which holds a salt, the length of some padding, the text in AES-CBC, and that padding.
func decryptPlexus(value, key string) string {
	const saltSize = 8
	_, inner, _ := strings.Cut(value, "{")
	data, err := base64.StdEncoding.DecodeString(inner[:until(inner, 0, "}")])
	if err != nil || len(data) <= saltSize {
		return value
	}
	size := len(data) - saltSize - 1 - int(data[saltSize])
	if size <= 0 || size%aes.BlockSize != 0 {
		return value
	}
	keyAndIV := sha256.Sum256(slices.Concat([]byte(key), data[:saltSize]))
	block, _ := aes.NewCipher(keyAndIV[:aes.BlockSize]) // the size is one of AES's
	plain := make([]byte, size)
	cipher.NewCBCDecrypter(block, keyAndIV[aes.BlockSize:]).CryptBlocks(plain, data[saltSize+1:][:size])
	if padding := int(plain[size-1]); padding <= aes.BlockSize && padding < size && utf8.Valid(plain) {
		return string(plain[:size-padding])
	}
	return value
}

// nugetSecrets sends a password to the source after which its parent is named.
func nugetSecrets(all []*element) (found []Secret) {
	for _, e := range all {
		var sites []Site
		switch {
		case e.parent.key == "apikeys":
			sites = siteOf(e.label)
		case sortOf(e.label) != password:
			continue
		}
		for _, source := range all {
			if source.parent.key == "packageSources" && strings.ReplaceAll(source.label, " ", "_x0020_") == e.parent.key {
				sites = append(sites, siteOf(source.value)...)
			}
		}
		if name := strings.Trim(e.value, "%"); e.value == "%"+name+"%" {
			e.value = "${" + name + "}"
		}
		found = append(found, e.login(sites)...)
	}
	return found
}
