package profile

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"sbx/internal/jsonfile"
	"sbx/internal/settings"
)

//go:embed presets/*.json
var presetFiles embed.FS

// A Preset is a named set of settings that ships with sbx.
type Preset struct {
	Name        string
	Description string
	// Markers are the files by which a project shows that it needs the preset.
	Markers []string
}

type presetFile struct {
	Description string    `json:"description"`
	Markers     []string  `json:"markers"`
	Downloads   downloads `json:"downloads"`
	settings.File
}

// Presets lists the presets by name.
func Presets() ([]Preset, error) {
	var presets []Preset
	for _, name := range presetNames() {
		file, err := readPreset(name)
		if err != nil {
			return nil, err
		}
		presets = append(presets, Preset{name, file.Description, file.Markers})
	}
	return presets, nil
}

func presetNames() []string {
	files, _ := fs.ReadDir(presetFiles, "presets") // it is embedded
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".json"))
	}
	return names
}

func presetHint(unknown string) string {
	return cmp.Or(jsonfile.DidYouMean(unknown, presetNames()), "the presets are "+strings.Join(presetNames(), ", "))
}

func readPreset(name string) (*presetFile, error) {
	data, err := presetFiles.ReadFile("presets/" + name + ".json")
	if err != nil {
		return nil, errors.New("no such preset")
	}
	doc, err := jsonfile.Parse("preset "+name, data)
	if err != nil {
		return nil, err
	}
	var file presetFile
	return &file, new(jsonfile.Decoder).Decode(doc, &file)
}

// registryPresets remembers the answers of [PresetFor] for the hosts that have one.
var registryPresets sync.Map

// presetTexts has the presets' files, in the order of their names.
var presetTexts = sync.OnceValue(func() (texts [][]byte) {
	for _, name := range presetNames() {
		data, _ := presetFiles.ReadFile("presets/" + name + ".json") // it is embedded
		texts = append(texts, data)
	}
	return texts
})

// PresetFor returns the toolchain's preset that opens the host of this name, or "".
// A tool that is refused its registry stops there, before it has tried the rest of the preset's hosts.
func PresetFor(host string) string {
	if !strings.Contains(host, ".") { // such as the machine's own name, about which every start asks
		return ""
	} else if name, known := registryPresets.Load(host); known {
		return name.(string)
	}
	quoted := []byte(`"` + host + `"`)
	for i, text := range slices.Backward(presetTexts()) {
		if !bytes.Contains(text, quoted) { // parsing them all would take a millisecond
			continue
		}
		// A preset with no markers opens more than a registry, and is never suggested.
		name := presetNames()[i]
		if file, err := readPreset(name); err == nil && len(file.Markers) > 0 &&
			slices.ContainsFunc(file.Sandbox.Network.AllowedDomains, func(s settings.String) bool { return s.Value == host }) {
			registryPresets.Store(host, name)
			return name
		}
	}
	return ""
}
