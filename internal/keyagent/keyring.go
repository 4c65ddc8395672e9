package keyagent

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"sbx/internal/git"
)

// A heldKey is a public key, and what can sign with it.
type heldKey struct {
	*agent.Key
	holder agent.ExtendedAgent
}

func is(blob []byte) func(heldKey) bool {
	return func(k heldKey) bool { return bytes.Equal(k.Blob, blob) }
}

// A keyring holds one client's connections to the user's agents, by path. Each
// client has its own, since an agent binds a connection to one server.
type keyring map[string]agent.ExtendedAgent

// dial returns the agents that answer at paths. They are hung up on when ctx is done.
func (r *keyring) dial(ctx context.Context, paths ...string) (agents []agent.ExtendedAgent) {
	if *r == nil {
		*r = keyring{}
	}
	for _, path := range paths {
		if (*r)[path] == nil && path != "" {
			if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
				(*r)[path] = agent.NewClient(conn)
			}
		}
		if found := (*r)[path]; found != nil && !slices.Contains(agents, found) {
			agents = append(agents, found)
		}
	}
	return agents
}

// keysOf lists each key once, with the first of the agents that holds it.
func keysOf(agents ...agent.ExtendedAgent) (keys []heldKey) {
	for _, holder := range agents {
		listed, _ := holder.List() // one that fails holds nothing
		for _, key := range listed {
			keys = append(keys, heldKey{key, holder})
		}
	}
	return unique(keys)
}

func unique(all []heldKey) (keys []heldKey) {
	for _, k := range all {
		if !slices.ContainsFunc(keys, is(k.Blob)) {
			keys = append(keys, k)
		}
	}
	return keys
}

// loadFiles returns an agent for those of the key files that need no passphrase. Outside, ssh would use them with no agent.
func loadFiles(paths ...string) agent.ExtendedAgent {
	ring := agent.NewKeyring().(agent.ExtendedAgent)
	for _, path := range paths {
		data, _ := git.ReadFile(strings.TrimSuffix(path, ".pub")) // most of the usual names are absent
		if key, err := ssh.ParseRawPrivateKey(data); err == nil {
			_ = ring.Add(agent.AddedKey{PrivateKey: key, Comment: path}) // it fails for a kind of key that Go lacks
		}
	}
	return ring
}

// publicHalf finds a key file's public key where ssh-keygen would, or returns nil.
func publicHalf(path string) ssh.PublicKey {
	data, _ := git.ReadFile(path) // either file may be absent
	beside, _ := git.ReadFile(path + ".pub")
	for _, text := range [][]byte{data, beside} {
		if key, _, _, _, err := ssh.ParseAuthorizedKey(text); err == nil {
			return key
		}
	}
	signer, err := ssh.ParsePrivateKey(data)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok {
		return locked.PublicKey
	} else if err != nil {
		return nil
	}
	return signer.PublicKey()
}
