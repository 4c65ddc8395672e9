package profile

func listAll(dir string) (entries []dirEntry, err error) {
	listing, err := readDir(dir)
	for _, e := range listing {
		entries = append(entries, dirEntry{e.Name(), kindOf(e.Type())})
	}
	return entries, err
}
