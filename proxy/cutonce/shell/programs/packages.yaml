# Package managers and build tools. What they install can be installed again. What they publish cannot be recalled.

npm pnpm yarn bun:
  options: -C -w= --prefix --filter --workspace --cwd --dir --registry
  rules:
    - {reversible: exec|x|dlx, runs: 1}
    - {reversible: -e|--eval, options: -e --eval, code: -e --eval}
    - {destructive: [publish|unpublish|deprecate, npm publish], reason: changes what the registry offers}
    - destructive: dist-tag|owner|access|token|team rm|remove|revoke
    - read: [ls|list|ll|view|info|show|outdated|why|explain|whoami|root|prefix|search|help, config get|list, -v $]
    - read: audit $ !--fix
    - reversible:
        - install|i|ci|add|remove|rm|uninstall|un|update|up|upgrade|prune|dedupe|link|unlink|rebuild|init|create
        - cache|store|config|audit|pack|version|test|t|start|pkg
yarn pnpm bun: {rules: [{match: "!run", runs: 1}]}
pip pipx pipenv uv poetry pdm hatch flit rye pixi conda mamba micromamba:
  options: -n -r -p -e --name --with --from --spec --python --project --directory --extra --group --package --env-file
  rules:
    - {reversible: [run, tool run], runs: 1}
    - {destructive: ... uninstall|remove ... cutonce, reason: removes what guards this agent}
    - {destructive: publish|upload, reason: publishes a release}
    - {reversible: shell.*|shell hook, prints: nothing}
    - read: [list|show|freeze|info|search|help, pip|env|tool|python list|show|freeze|info, -V $]
    - reversible:
        - install|uninstall|add|remove|sync|lock|update|upgrade|create|init|new|build|venv|env|pip|tool|python|cache
        - clean|activate|deactivate|config|download|wheel|export|check|tree|version
twine maturin: {rules: [{destructive: upload, reason: publishes a release}]}
setup.py: {rules: [{destructive: ... upload|register, reason: publishes a release}, reversible: ...]}
semantic-release release-it np goreleaser:
  rules: [reversible: [--snapshot, check|build|init], {destructive: ..., reason: publishes a release}]
cargo:
  options: -p --package --manifest-path --bin --features
  rules:
    - {destructive: [publish|yank|release, owner -r|--remove], reason: changes what the registry offers}
    - read: [version|search, -V $]
    - reversible: build|b|check|c|test|t|clean|clippy|fmt|doc|add|remove|rm|install|uninstall|update|bench|nextest|tree
go:
  rules:
    - read: [version|doc|help, list !-mod|-modfile|-toolexec|-export, env !-w|-u]
    - reversible: build|test|vet|fmt|mod|get|install|clean|generate|work|tool|env
gem bundle bundler composer pod dart flutter mix cabal stack swift:
  rules:
    - {reversible: exec, runs: 1}
    - {reversible: run -e|--eval, options: -e --eval, code: -e --eval}
    - {destructive: [push|yank|upload|hex.publish, trunk push|delete, pub publish], reason: changes what the registry offers}
    - {destructive: ecto.drop|ecto.reset|ecto.rollback, reason: drops data}
    - read: list|show|info|outdated|search
    - reversible: install|uninstall|remove|require|update|add|clean|cleanup|pub|package|build|test
dotnet nuget:
  options: -c --configuration
  rules:
    - {destructive: [nuget push|delete, push|delete], reason: changes what the registry offers}
    - {destructive: [ef database drop, ef database update 0], reason: drops data}
    - read: --info|--list-*
    - reversible: build|test|publish|restore|clean|add|remove|new|tool|format|pack|ef|sln|run
mvn mvnw gradle gradlew sbt:
  rules:
    - reversible: ... publishToMavenLocal|publishLocal
    - {destructive: "... deploy|deploy:*|release:perform|*publish*|flyway:clean|flywayClean", reason: publishes or drops data}
java javac: {rules: [read: -version $]}
apt apt-get aptitude dnf yum zypper apk snap flatpak port:
  rules:
    - {reversible: -s|--simulate}
    - {destructive: remove|purge|autoremove|autopurge|erase|del|rm|uninstall, reason: removes programs from the system}
    - read: list|search|show|info|policy
    - reversible: install|add|update|upgrade|clean|autoclean
apt-cache dpkg-query pkg-config: {rules: [read: "!gencaches"]}
dpkg rpm pacman:
  rules:
    - {destructive: -r|-P|-e|-R|--remove|--purge|--erase !-q|-Q, reason: removes programs from the system}
    - read: -q|-Q|-l|-L|-s|--list|--print-architecture !-S|-U|-y|--install|--pipe
brew:
  rules:
    - {destructive: --zap, reason: deletes a program's data}
    - {read: shellenv, prints: nothing}
    - read: [list|ls|info|search|outdated|deps|doctor|config|leaves, services list, --prefix]
    - reversible: install|uninstall|remove|reinstall|upgrade|update|cleanup|tap|link|unlink|services
