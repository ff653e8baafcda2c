# Programs that read, write and delete files.

? >-
  test [ false sleep wait jobs exit return break continue shopt alias unalias type hash help ulimit umask times
  export local declare let dirs fg bg disown setopt wc stat du df diff diff3 cmp comm cut tr nl od hexdump
  strings paste join fold fmt column expand unexpand rev pr expr bc factor numfmt cal more
  md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum md5 cksum b2sum sum base32 zcat bzcat xzcat zstdcat
  zgrep zless zipinfo eza exa lsd jq colordiff tokei dust duf lsattr getfacl namei look
  nm objdump readelf ldd otool size c++filt addr2line pdfinfo identify shellcheck hadolint
  yamllint actionlint whatis apropos whereis locate mdfind clear tput tty yes pbpaste readlink
: rules: [read: ...]
# These show something, unless a flag has them write a file or run a program.
less: {rules: [read: "!-o|-O|--log-file|--LOG-FILE !+*"]}
man bat batcat delta:
  options: -P --pager
  rules: [{read: ..., script: -P --pager}]
info cloc scc ffprobe mediainfo: {rules: [read: "!-o|--out*|--report-file|--sql|--LogFile|--strip-comments|-report"]}
file: {rules: [read: "!-C|--compile"]}
dc: {rules: [read: "!*!* !-f"]}
history: {rules: [read: "!-*"]}
reset: {rules: [read: ...]}
cat: {rules: [{read: ..., prints: <all|stdin}]}
head tail tac:
  options: -n -c
  rules: [{read: ..., prints: <all|stdin}]
ls dir:
  options: -I -w
  rules: [{read: ..., prints: all|*}]
which: {rules: [{read: ..., prints: installed}]}
realpath: {rules: [{read: ..., prints: all}]}
grep egrep fgrep rg ag ack:
  options: -e -f -m -A -B -C -g -t --glob --type --include --exclude --exclude-dir
  rules:
    - reversible: --pre|--pager|--hostname-bin
    - {read: [-l|-L|--files-with*, --files], prints: 2../|./}
    - {read: "* *"}
    # The lines that it picks from `ps` are of that runtime's processes, which matters to `kill`.
    - {read: '~^(?:node|python3?|java|ruby|php|bun|deno)$ !-v|--invert-match', prints: stdin matched}
    - {read: ..., prints: stdin}
sort:
  options: -o -k -t -S -T --output
  rules:
    - reversible: --compress-program
    - {read: ..., overwrites: -o --output, prints: <all|stdin}
uniq:
  options: -f -s -w
  rules: [{read: ..., overwrites: 2, prints: <1|stdin}]
xxd:
  options: -l -s -c -g -o
  rules: [{read: ..., overwrites: 2}]
tree:
  options: -o -L -I -P
  rules: [{read: ..., overwrites: -o}]
base64 iconv shuf:
  options: -o --output
  rules: [{read: ..., overwrites: -o --output}]
xmllint:
  options: --output
  rules: [{read: ..., overwrites: --output}]
yq:
  rules:
    - {reversible: -i|--inplace|--in-place, edits: last}
    - reversible: -s|--split-exp
    - read: ...
sed gsed:
  options: -e -f -i= -l --expression --file
  rules:
    - {reversible: -i|--in-place -e|-f|--expression|--file, edits: all}
    - {reversible: -i|--in-place, edits: 2..}
    - reversible:
        - -f|--file
        - ~(?:^|[;{}\d$/|#,])[gip\s]*(?:[wW]\s+\S|e(?:$|[\s;}]))
        - -e|--expression=~(?:^|[;{}\d$/|#,])[gip\s]*(?:[wW]\s+\S|e(?:$|[\s;}]))
    - read: ...
awk gawk mawk nawk:
  options: -F -v -f -i
  rules:
    - {reversible: -i=inplace, edits: 2..}
    - {reversible: ~system\s*\(, code: matched}
    - reversible: [-f, '~\bprintf?\b(?:"[^"]*+"|[^;}"])*?[>|]', ~\|&?\s*getline]
    - {read: '~^\{\s*print\s*\$[12]\s*\}$ $', prints: anything stdin}
    - read: ...
sd: {rules: [{reversible: ..., edits: 3..}]}
rm unlink srm rimraf del-cli: {rules: [{reversible: ..., deletes: all}]}
shred wipe scrub:
  options: -n -s
  rules: [{reversible: ..., edits: all}]
truncate:
  options: -s -r --size
  rules: [{reversible: ..., edits: all}]
rmdir trash trash-put mkfifo sync: {rules: [reversible: ...]}
trash-empty: {rules: [destructive: ...]}
mkdir touch:
  options: -m -d -r -t
  rules: [{reversible: ..., adds: all}]
mv:
  options: -t -S --target-directory
  rules:
    - {reversible: -n|--no-clobber, deletes: sources, adds: target}
    - {reversible: ..., deletes: sources, overwrites: target}
cp ditto:
  options: -t -S --target-directory
  rules:
    - {match: /dev/null|/dev/zero, edits: all}
    - {reversible: -n|--no-clobber|-b|--backup, adds: target}
    - {reversible: ..., overwrites: target}
install:
  options: -t -m -o -g --target-directory
  rules:
    - {reversible: -d, adds: all}
    - {reversible: ..., overwrites: target}
ln:
  options: -t
  rules:
    - {reversible: -f|--force, overwrites: target}
    - {reversible: ..., adds: target}
rename: {rules: [{reversible: ..., edits: last}]}
dos2unix unix2dos strip sponge: {rules: [{reversible: ..., overwrites: all}]}
chmod:
  rules:
    - {reversible: -R|--recursive, edits: 2../}
    - {reversible: "+x|[uga]+x|[467]00|0[467]00|644|0644|755|0755", adds: all}
    - {reversible: ..., edits: 2..|all}
chown chgrp chattr setfacl: {rules: [{reversible: ..., edits: 2../}]}
dd dcfldd: {rules: [{reversible: ..., overwrites: of=}]}
patch:
  options: -p -i -d -o
  rules: [{read: --dry-run}, {reversible: ..., chdir: -d, edits: 1, overwrites: -o}]
tar gtar bsdtar:
  options: -f -C -T -X -I --file --directory --exclude
  rules:
    - {match: --remove-files, deletes: all}
    - {reversible: --delete, edits: -f --file}
    - reversible: --to-command|--checkpoint-action|-I|--use-compress-program
    - {reversible: -x|--extract, overwrites: -C/|--directory/|./}
    - {reversible: -c|--create, overwrites: -f --file}
    - read: [-t|--list, "~^[vzjJ]*t[vzjJf]*$"]
    - {reversible: "~^[a-zJ]*x[a-zJ]*$", overwrites: -C/|--directory/|./}
    - {reversible: "~^[a-zJ]*c[a-zJ]*f[a-z]*$", overwrites: 1}
    - reversible: ...
zip:
  rules:
    - {match: -m|--move, deletes: 2..}
    - {match: -d|--delete, edits: 1}
    - {reversible: ..., adds: 1}
unzip:
  options: -d -x -P
  rules: [read: -l|-t|-p|-Z|-v, {reversible: ..., overwrites: -d/|./}]
gzip gunzip bzip2 bunzip2 xz unxz zstd unzstd pigz:
  options: -o
  rules: [read: -c|-l|-t|--stdout|--list|--test, {reversible: ..., adds: all, overwrites: -o}]
rsync:
  options: -e -f -T --exclude --include --filter --exclude-from --files-from --rsh --rsync-path --chmod --chown
  rules:
    - read: -n|--dry-run|--list-only !--log-file|--*write-batch|--rsync-path
    - reversible: -n|--dry-run|--list-only
    - {match: --delete*|--del, deletes: last, hosts: true}
    - {match: --remove-source-files, deletes: sources, hosts: true}
    - {reversible: ..., overwrites: target, hosts: true}
scp:
  options: -i -P -o -F -J -l
  rules: [{reversible: ..., overwrites: target, hosts: true}]
prettier eslint black isort autopep8 gofmt goimports rustfmt clang-format shfmt:
  options: -c --config --ignore-path
  rules: [{reversible: -w|--write|--fix|-i|--in-place, overwrites: all/}, reversible: ...]
gcc g++ cc c++ clang clang++ rustc pandoc:
  options: -o
  rules: [{reversible: ..., overwrites: -o}]
openssl:
  options: -out -keyout -in
  rules:
    - {overwrites: -out -keyout}
    - read: [version|rand|verify, x509|req|rsa|pkey|crl -noout !-CA* !-new*, s_client !-*_out|-*file, dgst|sha*|md5|base64]
    - reversible: ...
ssh-keygen:
  options: -f -t -C -N -b
  rules: [read: -l|-y|-F, {reversible: ..., adds: -f}]
gpg:
  rules:
    - {destructive: --delete*, reason: deletes keys}
    - read: --list*|-k|-K|--fingerprint !-o|--output|--import
