package profile

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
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

// registryPresets maps each host of a toolchain's preset to that preset.
var registryPresets = sync.OnceValue(func() map[string]string {
	byHost := map[string]string{}
	for _, name := range presetNames() {
		// A preset with no markers opens more than a registry, and is never suggested.
		if file, err := readPreset(name); err == nil && len(file.Markers) > 0 {
			for _, host := range file.Sandbox.Network.AllowedDomains {
				byHost[host.Value] = name
			}
		}
	}
	return byHost
})

// PresetFor returns the toolchain's preset that opens the host of this name, or "".
// A tool that is refused its registry stops there, before it has tried the rest of the preset's hosts.
func PresetFor(host string) string { return registryPresets()[host] }
