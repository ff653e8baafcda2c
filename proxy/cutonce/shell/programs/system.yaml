# The machine itself: processes, services, disks, users and the network.

? >-
  ps pgrep pidof pstree top htop free uptime vmstat iostat mpstat lsof w who groups last
  printenv locale getconf getent lscpu lsblk blkid lsusb lspci lsmod findmnt lsb_release sw_vers vm_stat netstat
  ping ping6 dig nslookup host whois traceroute tracepath mtr
: rules: [read: ...]
seq whoami id uname arch nproc uuidgen: {rules: [{read: ..., prints: name}]}
date: {rules: [{reversible: [-s|--set, "~^[\\d.]+$"], options: -d -r -I= -f}, {read: ..., prints: name}]}
hostname ifconfig: {rules: [{read: $ !-F|-b, prints: name}, read: "en*|eth*|lo*|wl* $"]}
ss: {rules: [read: "!-K|--kill"]}
dmesg: {rules: [read: "!-c|-C|--clear|--read-clear"]}
nvidia-smi: {rules: [read: [$ !-*, -L|-q|--query*]]}
sysctl: {rules: [reversible: [-w|-p|--system, ... *=*], read: ...]}
ip:
  rules:
    - {destructive: ["* del|delete|flush", link set ... down], reason: can cut the machine off}
    - read: ["* $", "* show|list|get"]
kill pkill killall:
  options: -s
  rules:
    - {destructive: ["... 1|init|systemd|sshd|postgres|mysqld", -1 $, -u], reason: ends what the machine depends on}
    - read: -l $
    - reversible: ...
shutdown reboot halt poweroff killall5 telinit init: {rules: [{destructive: "!-c", reason: stops the machine}]}
systemctl:
  rules:
    - {destructive: poweroff|reboot|halt|kexec|rescue|emergency|isolate, reason: stops the machine}
    - {destructive: stop|disable|mask|kill !--user, reason: takes a service down}
    - read: [status|show|cat|is-*|list-*, $]
    - reversible: ...
service: {rules: [{destructive: "* stop", reason: takes a service down}, read: "* status"]}
nginx: {rules: [{destructive: -s stop|quit, reason: takes a service down}]}
journalctl: {rules: [{destructive: --vacuum*, reason: deletes logs}, reversible: --rotate|--flush|--setup-keys, read: ...]}
crontab:
  options: -u
  rules: [read: -l !-r, reversible: -e, {destructive: ..., reason: replaces or removes every scheduled job}]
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
passwd chpasswd: {rules: [read: -S, {destructive: ..., reason: replaces a password}]}
iptables ip6tables:
  rules:
    - {destructive: -F|-X|-P|-D|--flush|--policy|--delete*, reason: drops firewall rules}
    - read: -L|-S|--list*
ufw: {rules: [{destructive: disable|reset|delete, reason: drops firewall rules}, read: status]}
