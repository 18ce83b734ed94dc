apiVersion: v2
name: gpol-reaper
description: Removes what Kyverno's GeneratingPolicies generated once no trigger wants it
type: application
# A release sets both from its tag, and adds the annotation gpol-reaper.io/image.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
home: https://github.com/gpol-reaper/gpol-reaper
keywords: [kyverno, generatingpolicy, cleanup]
