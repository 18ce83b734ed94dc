package cli

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpol-reaper/gpol-reaper/internal/server"
)

// ownNamespace is where gpol-reaper lives unless it is told otherwise.
const ownNamespace = "gpol-reaper"

func serveCommand() *cobra.Command {
	var (
		o         server.Options
		loading   = clientcmd.NewDefaultClientConfigLoadingRules()
		overrides clientcmd.ConfigOverrides
		cmd       = &cobra.Command{Use: "serve", Short: "Run the webhook, the cleanup and the dashboard", Args: cobra.NoArgs}
		f         = cmd.Flags()
	)
	f.StringVar(&loading.ExplicitPath, "kubeconfig", "", "kubeconfig file (default: as kubectl, else the pod's service account)")
	f.StringVar(&overrides.CurrentContext, "context", "", "kubeconfig context")
	f.StringVarP(&o.Namespace, "namespace", "n", "", "gpol-reaper's own namespace (default: the pod's, else "+ownNamespace+")")
	theirs := addKyvernoFlags(cmd)
	gate := addChoice(cmd, "gate", "", "which of Kyverno's requests to refuse: all, for wrong deletions and for putting orphans back; recreation, for only the latter; or off", "all", "recreation", "off")
	mode := addChoice(cmd, "mode", "", "enforce deletes orphans and repairs drift; observe only records what it would do", "enforce", "observe")
	rules := addRuleFlags(cmd)
	f.DurationVar(&o.SweepInterval, "sweep-interval", 5*time.Minute, "time between two checks of the whole cluster, which find what the watches missed")
	f.DurationVar(&o.UpdateRequestTimeout, "update-request-timeout", 10*time.Second, "time that Kyverno has to complete an UpdateRequest")
	f.BoolVar(&o.PolicyReports, "policy-reports", true, "keep a PolicyReport in each namespace that has findings; false removes them")
	f.DurationVar(&o.MaxAge, "history-max-age", 7*24*time.Hour, "age at which a finished Cleanup is deleted")
	f.IntVar(&o.MaxCount, "history-max-count", 1000, "number of finished Cleanups to keep")

	f.StringVar(&o.WebhookAddr, "webhook-addr", "127.0.0.1:9443", "address of /validate and /mutate")
	f.StringVar(&o.WebhookURL, "webhook-url", "", "base URL to register instead of the Service")
	f.StringVar(&o.WebhookService, "webhook-service", "gpol-reaper", "Service to register, on port 443")
	webhookType := addChoice(cmd, "webhook-type", "", "kind of webhook to register; neither ever patches", "validating", "mutating")
	f.BoolVar(&o.WebhookPreinstalled, "webhook-preinstalled", false, "an installer owns the webhook configuration: set only its rules and a self-signed CA")
	f.StringVar(&o.CertDir, "cert-dir", "", "folder with tls.crt and tls.key (default: self-sign)")
	f.StringVar(&o.CertSecret, "cert-secret", "gpol-reaper-self-signed", "Secret through which replicas share the self-signed certificate")

	f.StringVar(&o.HTTPAddr, "http-addr", "127.0.0.1:8080", "address of /healthz, /readyz and /metrics")
	f.StringVar(&o.DashboardAddr, "dashboard-addr", "127.0.0.1:8090", "address of the dashboard; beyond loopback it requires a bearer token")
	f.BoolVar(&o.DashboardTrustProxy, "dashboard-trust-proxy", false, "a proxy authenticates the dashboard's users: require no token")
	f.BoolVar(&o.LeaderElect, "leader-elect", true, "let only one replica carry out Cleanups")
	f.DurationVar(&o.LeaseDuration, "lease-duration", 15*time.Second, "time after which another replica takes over from a leader that has stopped")
	f.DurationVar(&o.ShutdownDelay, "shutdown-delay", 0, "time to keep answering after SIGTERM, while the Service drops this replica")
	level := addChoice(cmd, "log-level", "", "least severe level to log", "info", "debug", "warn", "error")
	format := addChoice(cmd, "log-format", "", "format of the log, on standard error", "json", "text")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if o.Settings, err = rules.settings(); err != nil {
			return err
		}
		o.Managers, o.Observe, o.WebhookMutating = rules.managers(), mode.value == "observe", webhookType.value == "mutating"
		o.Gate, o.KyvernoNamespace, o.KyvernoOverrides = gate.value, theirs.Namespace, theirs.Overrides
		o.GateOff = o.Gate == "off"
		if err := o.Validate(); err != nil {
			return err
		}
		kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, &overrides)
		config, err := kubeconfig.ClientConfig()
		if err != nil {
			return fmt.Errorf("no cluster to connect to: pass --kubeconfig or set KUBECONFIG: %w", err)
		}
		if o.Namespace == "" {
			o.Namespace = ownNamespace
			// A config with no kubeconfig behind it is the pod's.
			if raw, err := kubeconfig.RawConfig(); err == nil && len(raw.Contexts) == 0 {
				if o.Namespace, _, err = kubeconfig.Namespace(); err != nil {
					return err
				}
			}
		}

		var least slog.Level
		if err := least.UnmarshalText([]byte(level.value)); err != nil {
			return err
		}
		var handler slog.Handler = slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: least})
		if format.value == "text" {
			handler = slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: least})
		}
		libraries := logr.FromSlogHandler(handler)
		klog.SetLogger(libraries)
		ctrllog.SetLogger(libraries)
		return server.Run(cmd.Context(), config, o, slog.New(handler))
	}
	return cmd
}
