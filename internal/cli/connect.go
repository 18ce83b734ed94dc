package cli

import (
	"errors"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/gpol-reaper/gpol-reaper/internal/display"
)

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
