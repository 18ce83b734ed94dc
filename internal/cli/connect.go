package cli

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/gpol-reaper/gpol-reaper/internal/cli/display"
)

// completionTimeout keeps a shell from hanging on a cluster that does not answer.
const completionTimeout = 3 * time.Second

var plainName = regexp.MustCompile(`^[a-z0-9][a-z0-9./-]*$`)

// connection is kubectl's flags, less -n, which means something else to each command.
type connection struct{ *genericclioptions.ConfigFlags }

func addConnection(cmd *cobra.Command) connection {
	c := connection{genericclioptions.NewConfigFlags(true)}
	c.Namespace, c.CacheDir = nil, nil
	all := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	c.AddFlags(all)
	// The rest work too, but would bury the command's own flags in its help.
	all.VisitAll(func(f *pflag.Flag) { f.Hidden = f.Name != "kubeconfig" && f.Name != "context" && f.Name != "as" })
	cmd.Flags().AddFlagSet(all)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		var names []string
		if raw, err := c.ToRawKubeConfigLoader().RawConfig(); err == nil {
			for name := range raw.Contexts {
				names = append(names, display.Line(name))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}))
	return c
}

func (c connection) config() (*rest.Config, error) {
	config, err := c.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// With nothing to go on, kubectl's loader guesses at a local port.
	if raw, _ := c.ToRawKubeConfigLoader().RawConfig(); config.Host == clientcmd.ClusterDefaults.Server && *c.APIServer == "" && raw.CurrentContext == "" && *c.Context == "" {
		return nil, errors.New("no cluster to connect to: pass --kubeconfig or --context, or set KUBECONFIG")
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	// Every failure comes back as an error, and the libraries' own lines are not escaped.
	klog.SetLogger(logr.Discard())
	return config, nil
}

// namespaceOr falls back on the context's namespace, as kubectl does.
func (c connection) namespaceOr(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	namespace, _, err := c.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// completion offers what the cluster lists, or nothing if it cannot be asked.
func (c connection) completion(list func(context.Context, *rest.Config) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, typed []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var words []string
		if config, err := c.config(); err == nil {
			words, _ = list(ctx, config)
		}
		slices.Sort(words)
		// A shell may expand what it is offered, and a Cleanup's fields are free text.
		return slices.DeleteFunc(slices.Compact(words), func(word string) bool {
			return slices.Contains(typed, word) || !plainName.MatchString(word)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func (c connection) completeNamespaces(cmd *cobra.Command) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", c.completion(func(ctx context.Context, config *rest.Config) (names []string, _ error) {
		client, err := metadata.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		all, err := client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, namespace := range all.Items {
			names = append(names, namespace.Name)
		}
		return names, nil
	})))
}
