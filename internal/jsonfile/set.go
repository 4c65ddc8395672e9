package jsonfile

import "github.com/tailscale/hujson"

// SetIn gives a value to a key of a top-level object, which it makes if need be.
func (d *Document) SetIn(section, key string, value hujson.Literal) error {
	if d.Find(section) == nil {
		d.addMember(d.root.Value.(*hujson.Object), 0, section, &hujson.Object{})
	}
	at := d.Find(section)
	object, ok := at.Value.(*hujson.Object)
	if !ok {
		return d.errorf(at.StartOffset, "", "%q takes an object, not %s", section, describe(at.Value))
	}
	if old := member(object, key); old != nil {
		old.Value = value
	} else {
		d.addMember(object, 1, key, value)
	}
	return nil
}
