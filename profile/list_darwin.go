package profile

func listAll(dir string) (entries []entry, err error) {
	listing, err := readDir(dir)
	for _, e := range listing {
		entries = append(entries, entry{e.Name(), kindOf(e.Type())})
	}
	return entries, err
}
