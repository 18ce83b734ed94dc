// Package manifests holds the Helm chart and what is rendered from it, and
// embeds the CRD so that the binary prints the one that the chart installs.
package manifests

import _ "embed"

//go:embed chart/files/gpol-reaper.io_cleanups.yaml
var crds string

// CRDs returns the CustomResourceDefinitions as YAML.
func CRDs() string { return crds }
