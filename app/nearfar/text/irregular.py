"""English forms that a stemmer cannot relate: "what did I buy" is answered by "I bought".

Forms that are more often another word, such as "left", "rose" and "bit", are not here.
"""

_FORMS = """
    become/became begin/began/begun bend/bent bite/bitten blow/blew/blown break/broke/broken bring/brought
    build/built burn/burnt buy/bought catch/caught choose/chose/chosen come/came deal/dealt dig/dug
    draw/drew/drawn dream/dreamt drink/drank/drunk drive/drove/driven eat/ate/eaten fall/fell/fallen feed/fed
    feel/felt fight/fought find/found fly/flew/flown forget/forgot/forgotten freeze/froze/frozen
    get/got/gotten give/gave/given go/goes/went/gone grow/grew/grown hang/hung hear/heard hide/hid/hidden
    hold/held keep/kept know/knew/known lead/led learn/learnt lend/lent lose/lost make/made mean/meant
    meet/met pay/paid ride/rode/ridden run/ran say/said see/saw/seen seek/sought sell/sold send/sent
    shoot/shot show/shown sing/sang/sung sit/sat sleep/slept speak/spoke/spoken spend/spent stand/stood
    steal/stole/stolen swim/swam/swum take/took/taken teach/taught tell/told think/thought throw/threw/thrown
    understand/understood wake/woke/woken wear/wore/worn win/won write/wrote/written
    child/children foot/feet man/men mouse/mice tooth/teeth woman/women
"""

BASE_OF = {form: base for base, *forms in (word.split("/") for word in _FORMS.split()) for form in forms}
