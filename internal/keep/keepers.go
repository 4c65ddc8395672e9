package keep

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"sbx/internal/backend"
	"sbx/internal/fspath"
	"sbx/internal/shortcut"
	"sbx/profile"
)

// A Keeper is a running one, of any workspace, with its Status when it was found.
type Keeper struct {
	Status
	socket socket
}

// List returns this user's keepers, by workspace and name. The error is about those that did not answer.
func List(places profile.Places) (keepers []Keeper, err error) {
	entries, err := os.ReadDir(places.Keepers())
	if fspath.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, unreachable(err)
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), shortcut.Suffix) {
			continue
		}
		k := Keeper{socket: socket(filepath.Join(places.Keepers(), e.Name()))}
		if askErr := k.ask(greeting{Verb: verbStatus}); askErr == nil {
			keepers = append(keepers, k)
		} else if errors.Is(askErr, os.ErrDeadlineExceeded) {
			err = errors.Join(err, fmt.Errorf("the keeper at %s does not answer", k.socket))
		} else if info, statErr := e.Info(); isVacant(askErr) && statErr == nil && time.Since(info.ModTime()) > forgetKilled {
			k.socket.removeIfVacant()
		}
	}
	slices.SortFunc(keepers, func(a, b Keeper) int {
		return cmp.Or(cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Name, b.Name))
	})
	return keepers, err
}

// forgetKilled is how long the socket of a killed keeper stays, to tell the next command what became of it.
const forgetKilled = 7 * 24 * time.Hour

func (s socket) removeIfVacant() {
	if unlock, err := s.lock(); err == nil {
		defer unlock()
		if conn, err := s.dial(); err == nil {
			conn.Close()
		} else if isVacant(err) {
			s.forgetShortcuts()
			os.Remove(string(s))
		}
	}
}

// ask sends a greeting, and takes the new Status from the verdict.
func (k *Keeper) ask(hello greeting) error {
	_, err := k.exchange(hello)
	return err
}

func (k *Keeper) exchange(hello greeting) (verdict, error) {
	const patience = 15 * time.Second
	conn, err := k.socket.dial()
	if err != nil {
		return verdict{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience)) // it is open
	_ = sendJSON(backend.ChannelOn(conn), hello)   // if it has ended, there is no verdict
	v, err := receiveJSON[verdict](backend.ChannelOn(conn))
	if v.Status != nil {
		k.Status = *v.Status
	}
	if v.Error != "" {
		return v, errors.New(v.Error)
	}
	return v, err
}

// Stop ends the sandbox, and returns when all that ran in it has gone.
func (k *Keeper) Stop() error {
	if err := k.ask(greeting{Verb: verbStop}); errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the keeper of %s, process %d, does not answer", k.Name, k.PID)
	}
	return nil // or it has just ended by itself
}

// Publish is [Group.Publish].
func (k *Keeper) Publish(port uint16) error { return k.ask(greeting{Verb: verbPublish, Port: port}) }

// Refresh is [Group.Refresh] for each of the workspace's sandboxes. The error is about those that may still have the old settings.
func Refresh(places profile.Places) (ended []backend.Running, err error) {
	keepers, err := List(places)
	for _, k := range keepers {
		if k.Workspace != places.Workspace {
			continue
		}
		switch v, askErr := k.exchange(greeting{Verb: verbRefresh}); {
		case errors.Is(askErr, os.ErrDeadlineExceeded):
			err = errors.Join(err, fmt.Errorf("the keeper of %s, process %d, does not answer", k.Name, k.PID))
		case askErr == nil && !v.Refreshed: // it is of an older sbx
			ended, err = append(ended, k.running()...), errors.Join(err, k.Stop())
		default:
			ended = append(ended, v.Ended...)
		}
	}
	return ended, err
}

// StopIdle ends those of the workspace's sandboxes in which nothing runs. The next command starts its own again, and notices nothing.
func StopIdle(places profile.Places) {
	keepers, _ := List(places) // one that stays only counts as running
	for _, k := range keepers {
		if fspath.Within(k.Workspace, places.Workspace) || fspath.Within(places.Workspace, k.Workspace) {
			_ = k.ask(greeting{Verb: verbStopIdle})
		}
	}
}
