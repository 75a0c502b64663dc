defmodule Mix.Tasks.Compile.Ssl2Native do
  @moduledoc "On Linux, builds the engine and the NIF into priv, and generates one module from schemas/."
  use Mix.Task.Compiler

  @impl true
  def run(_arguments) do
    if :os.type() == {:unix, :linux}, do: build(), else: {:noop, []}
  end

  defp build do
    script = Path.join(__DIR__, "scripts/build-native")
    priv = Path.join(Mix.Project.app_path(), "priv")

    case System.cmd(script, [priv], into: IO.stream(:stdio, :line), stderr_to_stdout: true) do
      {_, 0} -> {:ok, []}
      _ -> Mix.raise("ssl2's engine and NIF could not be built")
    end
  end
end

defmodule Ssl2.MixProject do
  use Mix.Project

  # The application's resource file serves all three build tools.
  {:ok, [{:application, :ssl2, resource}]} =
    :file.consult(Path.join(__DIR__, "bindings/erlang/src/ssl2.app.src"))

  @resource resource

  def project do
    [
      app: :ssl2,
      version: __DIR__ |> Path.join("VERSION") |> File.read!() |> String.trim(),
      description: to_string(@resource[:description]),
      language: :erlang,
      compilers: [:ssl2_native, :erlang, :app],
      erlc_paths: ["bindings/erlang/src", "build-native/generated"],
      erlc_include_path: "bindings/erlang/src",
      package: [
        licenses: Enum.map(@resource[:licenses], &to_string/1),
        files: Enum.map(@resource[:files], &to_string/1),
        links: %{},
        build_tools: ["rebar3", "mix"]
      ]
    ]
  end

  def application, do: Keyword.drop(@resource, [:description, :vsn, :modules, :licenses, :links, :files])
end
