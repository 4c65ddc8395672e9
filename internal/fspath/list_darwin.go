package fspath

func List(dir string) (entries []Entry, err error) {
	listing, err := ReadDir(dir)
	for _, e := range listing {
		entries = append(entries, Entry{e.Name(), kindOf(e.Type())})
	}
	return entries, err
}
