defmodule Probe.MixProject do
  use Mix.Project

  def project, do: [app: :probe, version: "1.0.0", deps: [{:ssl2, git: "@URL@"}]]
end
