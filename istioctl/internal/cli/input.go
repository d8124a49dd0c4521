package cli

import (
	"bytes"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/operator"
)

// inputFlags are the flags that make up an installation's input.
type inputFlags struct {
	files   []string
	sources installapi.Sources
	force   bool
}

func (f *inputFlags) add(cmd *cobra.Command, target *target) {
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.files, "filename", "f", nil,
		"an IstioOperator file, or - for standard input; a later file overrides an earlier one")
	flags.StringArrayVarP(&f.sources.Sets, "set", "s", nil,
		"set a field of the IstioOperator's spec, as PATH=VALUE; overrides the files")
	flags.StringVarP(&f.sources.Manifests, "manifests", "d", "",
		"a folder with charts/ and profiles/, to use instead of the built-in ones")
	flags.StringVar(&f.sources.Manifests, "charts", "", "")
	flags.BoolVar(&f.force, "force", false, "continue even if the input has errors or a safety check fails")
	target.revisionFlag(cmd, &f.sources.Revision, "the revision of the control plane")
	cobra.CheckErr(errors.Join(
		flags.MarkDeprecated("charts", "use --manifests"),
		cmd.MarkFlagFilename("filename", "yaml", "yml", "json"),
		cmd.MarkFlagDirname("manifests"),
		cmd.RegisterFlagCompletionFunc("set", completeSet),
	))
}

func completeSet(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	directive := cobra.ShellCompDirectiveNoFileComp
	if !strings.HasPrefix(prefix, "profile=") {
		directive |= cobra.ShellCompDirectiveNoSpace // A path is still to be followed by a field or a value.
	}
	return operator.CompleteSet(prefix), directive
}

func (f *inputFlags) read(cmd *cobra.Command) (operator.Input, error) {
	sources := f.sources
	for _, name := range f.files {
		if name == "-" {
			sources.Files = append(sources.Files, installapi.File{Name: "standard input", Content: cmd.InOrStdin()})
			continue
		}
		file, err := os.Open(name)
		if err != nil {
			return operator.Input{}, err
		}
		defer file.Close()
		sources.Files = append(sources.Files, installapi.File{Name: name, Content: file})
	}
	return operator.Read(sources)
}

func manifestCommand(target *target) *cobra.Command {
	var (
		input           inputFlags
		output          string
		clusterSpecific bool
	)
	generate := &cobra.Command{
		Use: "generate", Short: "Print the objects that install would apply", Args: noArgs,
		Long: `Print the objects that install would apply. The Namespace is not among them.

The Gateway API's CRDs are printed only with --cluster-specific, and only if the cluster does not have them.`,
		Example: "  istioctl manifest generate -f mesh.yaml -o mizzen.yaml",
	}
	generate.RunE = func(cmd *cobra.Command, _ []string) error {
		in, err := input.read(cmd)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		var warnings []string
		if clusterSpecific {
			var installer *operator.Installer
			installer, err = target.installer()
			if err == nil {
				warnings, err = installer.Generate(cmd.Context(), &text, in, input.force)
			}
		} else {
			warnings, err = operator.Generate(&text, in, input.force)
		}
		if err != nil {
			return err
		}
		warn(cmd, warnings...)
		if output != "" {
			return os.WriteFile(output, text.Bytes(), 0o644)
		}
		_, err = text.WriteTo(cmd.OutOrStdout())
		return err
	}
	input.add(generate, target)
	generate.Flags().StringVarP(&output, "output", "o", "", "the file to write, instead of standard output")
	generate.Flags().BoolVar(&clusterSpecific, "cluster-specific", false,
		"read the cluster, to detect its platform and find missing CRDs")

	manifest := group("manifest", "Generate the manifests of an installation")
	manifest.Long = "Generate the manifests of an installation, to review them or to apply them with another tool."
	manifest.Example = generate.Example
	manifest.AddCommand(generate)
	return manifest
}
