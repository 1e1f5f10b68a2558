package spec

import (
	"maps"
	"slices"
	"strings"

	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/job/redact"
)

// publicSettings returns the settings that may be shown. It must run while d.Settings still has its secrets, to find
// them in commands.
func (d *draft) publicSettings() hadoopconf.Conf {
	shipped, variables := d.Settings.WithoutSecrets(), slices.Collect(maps.Values(d.Env))
	var secrets []string
	settings := maps.Clone(d.Settings)
	for key := range settings {
		_, isShipped := shipped[key]
		value, isOurs := d.Settings.Get(key), strings.HasPrefix(key, "tony.") || strings.HasPrefix(key, "treadle.")
		// A key of the user's own is as secret as the variable that ${…} has put it in.
		isInVariable := !isOurs && slices.ContainsFunc(variables, func(variable string) bool {
			return strings.Contains(variable, value)
		})
		if value != "" && (!isShipped || isInVariable) {
			settings[key] = redact.Mask
			secrets = append(secrets, value)
		}
	}
	ofKeys, ofVariables := redact.Values(secrets...), redact.Secrets(d.Env)
	for key, value := range settings {
		settings[key] = ofVariables.Replace(ofKeys.Replace(value))
	}
	return redact.Settings(settings, d.Env)
}

// secrets returns the values to keep out of the job's history. They travel with the job, so they include no value
// that would otherwise stay on the client's machine.
func (d *draft) secrets() []string {
	var commands []string
	for _, kind := range d.Types {
		commands = append(commands, kind.Command)
	}
	secrets, shipped := redact.Find(d.Env, commands...), d.Settings.WithoutSecrets()
	texts := strings.Join(slices.AppendSeq(commands, maps.Values(d.Env)), "\x00")
	for key := range d.Settings {
		if _, isShipped := shipped[key]; !isShipped && d.Settings.Get(key) != "" &&
			strings.Contains(texts, d.Settings.Get(key)) {
			secrets = append(secrets, d.Settings.Get(key))
		}
	}
	return secrets
}
