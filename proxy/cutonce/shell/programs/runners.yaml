# Programs that run other commands or code.

sudo doas pkexec run0:
  options: -u -g -h -p -C -D -U --user --group --chdir
  optionsEnd: 1
  rules:
    - {reversible: -e, edits: all}
    - {read: -s|-i $, script: stdin}
    - {read: ..., chdir: -D --chdir, runs: 1}
env cross-env:
  options: -u -C -S --unset --chdir --split-string
  optionsEnd: 1
  rules: [{read: ..., chdir: -C --chdir, runs: 1, script: -S --split-string}]
command:
  optionsEnd: 1
  rules: [{read: -v|-V, prints: installed}, {read: ..., runs: 1}]
builtin exec nice ionice stdbuf setsid caffeinate unbuffer chronic busybox noglob:
  options: -n -c -o -e -a --adjustment
  optionsEnd: 1
  rules: [reversible: $ -*, {read: ..., runs: 1}]
arch:
  options: -arch -d
  optionsEnd: 1
  rules: [{read: $, prints: name}, {read: ..., runs: 1}]
time:
  options: -f -o
  optionsEnd: 1
  rules: [{read: ..., overwrites: -o, runs: 1}]
nohup strace ltrace valgrind xvfb-run dotenv fakeroot proxychains torsocks systemd-run unshare ccache coproc:
  options: -e -o -p -s -f=
  optionsEnd: 1
  rules: [{reversible: ..., runs: 1}]
xcrun sandbox-exec linux32 linux64 prlimit numactl setpriv eatmydata catchsegv dbus-run-session:
  options: -f -p -D -sdk --sdk
  optionsEnd: 1
  rules: [{reversible: ..., runs: 1}]
taskset chrt setarch gosu su-exec faketime:
  optionsEnd: 2
  rules: [{reversible: ..., runs: 2}]
timeout gtimeout:
  options: -s -k --signal --kill-after
  optionsEnd: 2
  rules: [{read: ..., runs: 2}]
flock:
  options: -w -E
  optionsEnd: 2
  rules: [{reversible: "* ~^-c$", script: 1}, {reversible: ..., runs: 2}]
chroot:
  optionsEnd: 2
  rules: [{reversible: ..., runs: 2, where: remote}]
nsenter:
  options: -t --target
  optionsEnd: 1
  rules: [{reversible: ..., runs: 1, where: remote}]
watch:
  options: -n --interval
  optionsEnd: 1
  rules: [{read: ..., script: all}]
trap: {rules: [{read: ..., script: 1}]}
su runuser script:
  options: -c -u -s --command
  rules: [{reversible: -u, runs: 1}, {reversible: ..., script: -c|--command|stdin}]
sshpass:
  options: -p -f
  optionsEnd: 1
  rules: [{read: ..., runs: 1}]
ssh:
  options: -i -p -l -o -F -J -L -R -D -b -c -E -S -W -O
  optionsEnd: 2
  rules:
    - {script: 2..|stdin, where: remote}
    - reversible: [-L|-R|-D|-E|-O, -o=*Command*, "* $"]
    - read: ...
tmux:
  options: -t -s -n -c
  rules:
    - {reversible: new|new-session|new-window|split-window|run-shell, script: rest}
    - read: ls|list-*|has-session
    - reversible: ...
nix-shell:
  options: --run --command
  rules: [{reversible: ..., script: --run --command}]
concurrently hyperfine:
  options: -n -c -w -r --names --warmup --runs
  rules: [script: 1, script: 2, {reversible: ..., script: 3}]
sftp: {rules: [{reversible: ..., script: stdin, where: remote}]}
at batch: {rules: [{reversible: ..., script: stdin}]}
sh bash zsh dash ksh ash fish:
  options: -o -O --rcfile
  optionsEnd: 1
  rules:
    - read: -n
    - {read: -c, script: 1}
    - {read: [$, -s, "-"], script: stdin}
    - {reversible: /dev/fd/*, script: <matched}
    - {reversible: /dev/stdin, script: stdin}
    - {reversible: ..., runs: 1}
source .:
  rules:
    - {reversible: /dev/fd/*, script: <matched}
    - {reversible: /dev/stdin, script: stdin}
    - {reversible: ..., runs: 1}
python py pypy ipython:
  options: -c -W -X -m=
  optionsEnd: 1
  rules:
    - read: -V $ !-c
    - {reversible: -c, code: -c}
    - {reversible: "-m=?*", script: -m all}
    - {reversible: [$, "-", /dev/stdin], code: stdin}
    - {reversible: /dev/fd/*, code: <matched}
    - {reversible: ..., runs: 1}
node nodejs tsx ts-node:
  options: -e -p -r -pe --eval --print --require --import --loader
  optionsEnd: 1
  rules:
    - read: -v $ !-e|-p
    - {reversible: -e|-p|-pe|--eval|--print, code: -e -p -pe --eval --print}
    - {reversible: [$, "-"], code: stdin}
    - {reversible: ..., runs: 1}
perl ruby Rscript lua julia osascript:
  options: -e -E -I -r -M= -m= -i= -F=
  rules:
    - {match: -i, edits: all}
    - read: -v $ !-e|-E
    - {reversible: -e|-E, code: -e -E}
    - {reversible: [$, "-"], code: stdin}
    - {reversible: ..., runs: 1}
php:
  options: -r -d -S -t
  optionsEnd: 1
  rules:
    - read: -v|-l|-m|-i
    - {reversible: -r, code: -r}
    - {reversible: $, code: stdin}
    - {reversible: ..., runs: 1}
irb pry psysh iex elixir:
  options: -e -r --eval
  rules: [{reversible: -S, code: stdin}, {reversible: ..., code: -e|--eval|stdin}]
sail ddev lando:
  optionsEnd: 1
  rules: [{match: "!exec", runs: 1}, {match: exec, runs: 1, where: remote}]
deno:
  rules:
    - {reversible: eval, code: 1}
    - {reversible: run, runs: 1}
pwsh powershell cmd:
  options: -N= -n= -F= -ExecutionPolicy
  rules:
    # The programs that it runs are called as they are from bash.
    - {match: -c|-Command, script: all}
    - {destructive: -e|-enc|-EncodedCommand, reason: runs encoded text}
    - {destructive: '... ~\b(?:Remove-|Clear-(?:Content|Disk)|Format-Volume)|(?:^|[;|{\n]\s*)(?:del|erase|ri|rd|rmdir|format)(?![\w-])', reason: deletes something}
npx bunx pnpx uvx:
  options: -p -c --package --from --with --python
  optionsEnd: 1
  rules: [{reversible: ..., runs: 1, script: -c}]
coverage: {rules: [{reversible: run, runs: 1}, reversible: ...]}
ssh-agent: {rules: [{reversible: $, prints: nothing}, {reversible: ..., runs: 1}]}
pyenv rbenv nodenv direnv fnm mise asdf starship zoxide opam nvm rustup volta sdk:
  rules:
    - {reversible: init|hook|env|activate|export|virtualenv-init, prints: nothing}
    - {reversible: exec, runs: 1}
    - read: versions|version|which|current|ls|list|show
    - reversible: ...
make gmake just task rake invoke nox tox ninja:
  options: -C -f -e -k= -j= --directory --file
  rules: [reversible: -n|--dry-run|--list]
? >-
  pytest py.test unittest jest vitest mocha ava karma playwright cypress rspec phpunit ctest bats mypy pyright ruff
  flake8 pylint tsc biome stylelint rubocop golangci-lint pre-commit cmake meson vite webpack rollup esbuild next nuxt
  code vi vim nvim nano emacs open xdg-open ffmpeg convert magick pbcopy xclip
: rules: [reversible: ...]
