package conf

import (
	"cmp"
	"maps"
	"slices"
)

// currentNames has Hadoop's deprecated names for the keys that Treadle reads.
var currentNames = map[string]string{
	"fs.default.name":                 "fs.defaultFS",
	"dfs.umaskmode":                   "fs.permissions.umask-mode",
	"dfs.block.size":                  "dfs.blocksize",
	"dfs.federation.nameservices":     "dfs.nameservices",
	"dfs.encryption.key.provider.uri": "hadoop.security.key.provider.path",
}

func currentName(name string) string { return cmp.Or(currentNames[name], name) }

// Load reads configuration files in order, as Hadoop's Configuration class does. A later value
// replaces an earlier one unless that was marked final, and an empty <value> is no value. XInclude
// of local files is followed.
//
// Values may refer to ${another.key}, ${a.system.property}, ${env.NAME}, ${env.NAME:-default} and
// ${env.NAME-default}. From the first reference to something undefined, a value stays as it is written.
func Load(files ...string) (Conf, error) {
	all, err := merge(files)
	if err != nil {
		return nil, err
	}
	scope, conf := newScope(all), make(Conf, len(all))
	for name, p := range all {
		conf[name] = scope.expandAsHadoop(p.value)
	}
	return conf, nil
}

// LoadWith reads a job's settings, with values that beat the files', final or not. They may refer to
// the files' keys, and be referred to. Since commands have the shell's ${NAME} in them, only the
// undefined references stay as they are written. Keys that refer to each other are an error.
func LoadWith(overrides map[string]string, files ...string) (Conf, error) {
	all, err := merge(files)
	if err != nil {
		return nil, err
	}
	for name, value := range overrides {
		all[currentName(name)] = property{name: name, value: value, position: "--conf"}
	}
	scope, conf := newScope(all), make(Conf, len(all))
	for _, name := range slices.Sorted(maps.Keys(all)) {
		conf[name], err = scope.expandEach(all[name])
		if err != nil {
			return nil, err
		}
	}
	return conf, nil
}

func merge(files []string) (map[string]property, error) {
	winners, final := map[string]property{}, map[string]bool{}
	for _, file := range files {
		parsed, err := parseFile(file, file, 0)
		if err != nil {
			return nil, err
		}
		for _, p := range parsed {
			name := currentName(p.name)
			if p.hasValue && !final[name] {
				winners[name] = p
			}
			final[name] = final[name] || p.final
		}
	}
	return winners, nil
}
