package engine

import (
	"context"
	"reflect"

	"github.com/gpol-reaper/gpol-reaper/internal/api/report"
	"github.com/gpol-reaper/gpol-reaper/internal/kyverno"
)

// KyvernoReport says what is known of Kyverno's settings, and from where.
func (e *Engine) KyvernoReport() report.Kyverno { return e.watcher.Reading().Report }

// followSettings closes read once the first settings are in force.
func (e *Engine) followSettings(ctx context.Context, read chan<- struct{}) {
	var last *kyverno.Reading
	e.watcher.Run(ctx, e.options.Once, func(now *kyverno.Reading) {
		now.Log(e.options.Log, last)
		e.Policies.Honour(now.Exceptions)
		if last == nil {
			close(read)
		} else if !reflect.DeepEqual(now.Settings, last.Settings) {
			e.options.PoliciesChanged()
		}
		last = now
	})
}
