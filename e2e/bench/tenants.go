package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gpol-reaper/gpol-reaper/e2e/scene"
)

const (
	fewTenants, manyTenants = 50, 500
	triggersPerTenant       = 5
	tenantEdits             = 30
	// editPause outlasts all that an edit sets off.
	editPause = 250 * time.Millisecond
)

// tenantPolicy has the same name for every tenant, as one from a template has.
func tenantPolicy(i int) scene.Policy {
	return scene.Policy{Name: "tenant", Namespace: fmt.Sprintf("tenant-%d", i), Resource: "serviceaccounts", Conditions: []string{notRetired}}
}

// Measured: CPU for each of 30 edits to one tenant's condition, 250 ms apart, and the LISTs that they cause. Each of 500 tenants has
// a policy of the same name, 5 triggers and their downstreams. The edits change a value, not which fields are read.
// Baseline: 50 tenants.
// Checked: There is a LIST of the triggers for each edit.
func measureTenants(ctx context.Context, s scale) ([]row, error) {
	r, err := startWithoutKyverno(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Stop()
	reaper, calls, err := r.newRecordedReplica(ctx)
	if err != nil {
		return nil, err
	}
	defer calls.Close()

	var (
		cpu                     [2]time.Duration
		seeded, edit, elsewhere int
		edits, policy           = s.of(tenantEdits), tenantPolicy(0)
	)
	for side, count := range []int{fewTenants, manyTenants} {
		err := inParallel(ctx, seeded, count, r.seedTenant)
		if seeded = count; err != nil {
			return nil, err
		}
		if _, err := reaper.start(ctx, count*triggersPerTenant); err != nil {
			return nil, err
		}
		mark, err := calls.waitQuiet(ctx, time.Second)
		before, cpuErr := reaper.cpu()
		if err = errors.Join(err, cpuErr); err != nil {
			return nil, err
		}
		for range edits {
			edit++
			if err := errors.Join(r.Apply(ctx, edited(policy, edit)), pause(ctx, editPause)); err != nil {
				return nil, err
			}
		}
		after, err := reaper.cpu()
		made := calls.since(mark)
		if err = errors.Join(err, reaper.Stop()); err != nil {
			return nil, err
		}
		cpu[side] = (after - before) / time.Duration(edits)
		if len(only(made, "list", policy.Resource)) < edits {
			return nil, fmt.Errorf("%d edits did not each list the triggers; the calls were %s", edits, breakdown(made))
		}
		for _, call := range made {
			if call.Verb == "list" && call.Namespace != policy.Namespace {
				elsewhere++
			}
		}
	}
	return []row{
		ratioRow(fmt.Sprintf("CPU for one tenant's edit, among %d namespaced policies against %d", manyTenants, fewTenants), cpu[0], cpu[1], 2),
		{what: "The same: LISTs beyond that tenant's namespace", ours: fmt.Sprint(elsewhere), target: "0", met: elsewhere == 0},
	}, nil
}

func (r rig) seedTenant(ctx context.Context, i int) error {
	policy := tenantPolicy(i)
	if _, err := r.seedNamespace(ctx, policy.Namespace, nil); err != nil {
		return err
	}
	for n := range triggersPerTenant {
		if err := r.seedAccount(ctx, policy.Name, policy.Namespace, n); err != nil {
			return err
		}
	}
	return r.Apply(ctx, policy.YAML())
}
