"""What keyword search knows of English beyond the stemmer."""

_STOP_WORDS = """
    a an the this that these those there any some no not
    and or but if so than as of at by for with about to from in on into
    am is are was were be been being do does did doing have has had having
    will would can could shall should might must
    i me my we us our you your he him his she her it its they them their
    what which who whom whose when where why how
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# A question asks "did she buy" of a fact that says "bought". Forms that are common words of their own, such as
# "left", "saw" and "rose", are not listed.
_IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
    choose:chose,chosen come:came draw:drew,drawn drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen
    feed:fed feel:felt fight:fought find:found fly:flew,flown forget:forgot,forgotten freeze:froze,frozen get:got,gotten
    give:gave,given go:goes,went,gone grow:grew,grown hear:heard hide:hid,hidden hold:held keep:kept know:knew,known
    lend:lent lose:lost make:made mean:meant meet:met pay:paid ride:rode,ridden run:ran say:said see:seen seek:sought
    sell:sold send:sent sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood
    steal:stole,stolen swim:swam,swum take:took,taken teach:taught tell:told think:thought throw:threw,thrown
    understand:understood wake:woke,woken wear:wore,worn win:won write:wrote,written
    child:children foot:feet man:men mouse:mice person:people tooth:teeth wife:wives woman:women
"""
BASE_FORMS = {
    form: base for base, forms in (entry.split(":") for entry in _IRREGULAR.split()) for form in forms.split(",")
}
