package keyagent

import (
	"encoding/binary"
	"errors"
	"io"
)

// The messages of the agent protocol (draft-ietf-sshm-ssh-agent) that the filter knows. All others are refused.
const (
	msgFailure   = 5
	msgSuccess   = 6
	msgList      = 11
	msgSign      = 13
	msgExtension = 27
)

type listReply struct {
	Count uint32 `sshtype:"12"`
	Keys  []byte `ssh:"rest"`
}

type listedKey struct {
	Blob    []byte
	Comment string
}

type signRequest struct {
	Key   []byte `sshtype:"13"`
	Data  []byte
	Flags uint32
}

type signReply struct {
	Signature []byte `sshtype:"14"`
}

type extensionRequest struct {
	Name     string `sshtype:"27"`
	Contents []byte `ssh:"rest"`
}

// bindExtension is how ssh, from OpenSSH 8.9 on, tells an agent which server it has reached (PROTOCOL.agent).
const bindExtension = "session-bind@openssh.com"

type binding struct {
	HostKey, SessionID, Signature []byte
	Forwarding                    bool
}

// loginData is what a client signs to log in (RFC 4252, section 7).
type loginData struct {
	SessionID             []byte
	Message               uint8
	User, Service, Method string
	Signed                bool
	Algorithm             string
	Key                   []byte
	// HostKey follows in OpenSSH's host-bound method.
	HostKey []byte `ssh:"rest"`
}

const msgUserAuthRequest = 50

// fileData is what "ssh-keygen -Y sign" signs (PROTOCOL.sshsig).
type fileData struct {
	Magic                              [6]byte
	Namespace, Reserved, HashAlgorithm string
	Hash                               []byte
}

// maxRequest leaves room for a commit with a long message. maxReply is for a ring of public keys.
const maxRequest, maxReply = 4 << 20, 256 << 20

func readMessage(r io.Reader, limit uint32) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size == 0 || size > limit {
		return nil, errors.New("a message is empty or too long")
	}
	message := make([]byte, size)
	_, err := io.ReadFull(r, message)
	return message, err
}

func writeMessage(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}
