# The machine itself: processes, services, disks, users and the network.

? >-
  ps pstree top htop free uptime vmstat iostat mpstat lsof w who groups last
  printenv locale getconf getent lscpu lsblk lsusb lspci lsmod findmnt lsb_release sw_vers vm_stat netstat
  ping ping6 dig nslookup host whois traceroute tracepath mtr
: rules: [read: ...]
# A process's name stands for its id, so that `kill` is rated as `pkill` is.
pgrep pidof:
  options: -P -u -U -g -s -t -d
  rules: [read: -P|-g|-s|-t, {read: ..., prints: all}]
blkid: {rules: [read: "!-g|--garbage-collect"]}
seq whoami id uname nproc uuidgen: {rules: [{read: ..., prints: name}]}
date: {rules: [{reversible: [-s|--set, "~^[\\d.]+$"], options: -d -r -I= -f}, {read: ..., prints: name}]}
hostname ifconfig: {rules: [{read: $ !-F|-b|--file|--boot, prints: name}, read: "en*|eth*|lo*|wl* $"]}
ss: {rules: [read: "!-K|-D|--kill|--diag"]}
dmesg: {rules: [read: "!-c|-C|-D|-E|-n|--clear|--read-clear|--console-*"]}
nvidia-smi: {rules: [reversible: -pm|-pl|-ac|-rac|-lgc|-rgc|-mig|-r|-f|--gpu-reset|--filename, read: [$ !-*, -L|-q|--query*]]}
sysctl: {rules: [reversible: [-w|-p|-f|--system|--load|--write, ... *=*], read: ...]}
ip:
  rules:
    - {destructive: ["* del|delete|flush", link set ... down], reason: can cut the machine off}
    - reversible: -batch|--batch|-b !-br*
    - read: ["* $", "* show|list|get"]
kill pkill killall:
  options: -s -P -F
  rules:
    - reversible: "-0"
    - destructive:
        - '... ~^[\^.*]*(?:/\S*/)?(?:node(?:js)?|deno|bun|npm|npx|python|pypy|java|ruby|php|perl|dotnet|beam\.smp|electron|(?:ba|z|da|fi)?sh)[\d.*$]*(?:\.exe)?(?:\||$) !-P|-F'
        - ... ~^[.*^]+$
      reason: names a runtime and no program, so it ends every program that runs on it
    - {destructive: ["... 1|init|systemd|sshd|postgres|mysqld", -1 $, -u], reason: ends what the machine depends on}
    - read: -l $
    - reversible: ...
sendmail mail mailx msmtp swaks:
  rules: [{destructive: "... *@*", reason: sends mail}]
shutdown reboot halt poweroff killall5 telinit init: {rules: [{destructive: "!-c", reason: stops the machine}]}
systemctl:
  rules:
    - {destructive: poweroff|reboot|halt|kexec|rescue|emergency|isolate, reason: stops the machine}
    - {destructive: stop|disable|mask|kill !--user, reason: takes a service down}
    - read: [status|show|cat|is-*|list-*, $]
    - reversible: ...
service: {rules: [{destructive: "* stop", reason: takes a service down}, read: "* status"]}
nginx: {rules: [{destructive: -s stop|quit, reason: takes a service down}]}
journalctl: {rules: [{destructive: --vacuum*, reason: deletes logs}, reversible: --rotate|--flush|--sync|--setup-keys|--update-catalog|--*relinquish-var|--cursor-file, read: ...]}
crontab:
  options: -u
  rules: [read: -l !-r|-e, reversible: -e, {destructive: ..., reason: replaces or removes every scheduled job}]
mkfs mke2fs mkswap mkdosfs newfs blkdiscard nwipe sfill lvremove lvreduce vgremove pvremove pvcreate:
  rules: [{destructive: ..., reason: erases what a disk holds}]
wipefs: {rules: [{destructive: -a|-o|--all|--offset, reason: erases what a disk holds}, read: ...]}
fdisk sfdisk gdisk sgdisk cfdisk parted:
  rules:
    - read: [-l|--list $, -l|--list * $, "* print $", -p|--print * $ !-Z|-z|-o|-d|-n|--*-all|--delete|--new]
    - {destructive: ..., reason: changes a disk's partitions}
diskutil: {rules: [{destructive: "... erase*|zero*|secureErase|partitionDisk|reformat|delete*"}, read: list|info]}
cryptsetup: {rules: [destructive: luksFormat|luksErase|erase|luksKillSlot|luksRemoveKey]}
mdadm: {rules: [destructive: --zero-superblock|--create|-C|--remove|--fail]}
zfs zpool: {rules: [read: list|status|get]}
virsh: {rules: [destructive: "undefine|*-undefine"]}
mount: {rules: [read: $ !-*]}
userdel deluser groupdel delgroup: {rules: [{destructive: ..., reason: deletes an account}]}
passwd chpasswd: {rules: [read: -S !-d|-l|-u|-e, {destructive: ..., reason: replaces a password}]}
iptables ip6tables:
  rules:
    - {destructive: -F|-X|-P|-D|--flush|--policy|--delete*, reason: drops firewall rules}
    - read: -L|-S|--list* !-Z|--zero
ufw: {rules: [{destructive: disable|reset|delete, reason: drops firewall rules}, read: status]}
